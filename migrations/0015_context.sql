-- What was too large to show a model, and the pictures that it was shown.
-- One without a session ends with its run.
CREATE TABLE asides (
    id          TEXT PRIMARY KEY,
    run_id      TEXT NOT NULL,
    session_id  TEXT,
    -- Sealed with a key that is stored nowhere, as it may quote what can be erased.
    is_fleeting INTEGER NOT NULL,
    sealed      TEXT NOT NULL
) STRICT;
CREATE INDEX asides_by_owner ON asides (session_id, run_id);
CREATE INDEX fleeting_asides ON asides (id) WHERE is_fleeting;

CREATE TRIGGER fleeting_asides_erased AFTER UPDATE OF count ON deletions BEGIN
    DELETE FROM asides WHERE is_fleeting;
END;

-- How much of a session a model is still shown.
CREATE TABLE compactions (
    session_id      TEXT PRIMARY KEY,
    -- The summary stands for the messages before this one.
    first_shown_seq INTEGER NOT NULL,
    sealed_summary  TEXT,
    -- The results of calls before this message are cleared.
    first_whole_seq INTEGER NOT NULL
) STRICT;

CREATE TRIGGER session_context_deleted BEFORE DELETE ON sessions BEGIN
    DELETE FROM asides WHERE session_id = old.id;
    DELETE FROM compactions WHERE session_id = old.id;
END;
