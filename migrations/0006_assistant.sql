-- `day` is a date in the machine's zone. `run_id` is the agent's run for the calls that an agent made.
CREATE TABLE usage (
    day            TEXT NOT NULL,
    run_id         TEXT NOT NULL,
    model          TEXT NOT NULL,
    unattended     INTEGER NOT NULL,
    calls          INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    input_tokens   INTEGER NOT NULL,
    output_tokens  INTEGER NOT NULL,
    usd            REAL NOT NULL,
    PRIMARY KEY (day, run_id, model)
) STRICT, WITHOUT ROWID;

-- A run that waits for the approval of a call that it made. `sealed` is all that it needs to go on.
CREATE TABLE pauses (
    run_id     TEXT PRIMARY KEY,
    tool       TEXT NOT NULL,
    actor      TEXT NOT NULL,
    child_id   TEXT NOT NULL UNIQUE,
    child_tool TEXT NOT NULL,
    sealed     TEXT NOT NULL
) STRICT;

-- The tool calls and results that followed one of a user's messages, encrypted, and what they exposed the model to.
CREATE TABLE exchanges (
    message_seq INTEGER PRIMARY KEY,
    session_seq INTEGER NOT NULL,
    exposure    INTEGER NOT NULL,
    sealed      TEXT NOT NULL
) STRICT;

CREATE INDEX exchanges_by_session ON exchanges (session_seq, exposure);

-- Answers that were given with nobody watching.
CREATE TABLE unread (message_seq INTEGER PRIMARY KEY, run_id TEXT NOT NULL) STRICT;

-- A schedule's session, and a workspace's latest.
CREATE TABLE session_owners (owner TEXT PRIMARY KEY, session_id TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER conversation_deleted BEFORE DELETE ON sessions BEGIN
    DELETE FROM exchanges WHERE session_seq = old.seq;
    DELETE FROM unread WHERE message_seq IN (SELECT seq FROM messages WHERE session_seq = old.seq);
    DELETE FROM session_owners WHERE session_id = old.id;
END;
