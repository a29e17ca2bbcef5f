-- `launch` and `tools` are JSON. A credential is in neither: `launch` names its variable.
CREATE TABLE mcp_servers (name TEXT PRIMARY KEY, launch TEXT NOT NULL, tools TEXT NOT NULL) STRICT;

-- `files` is JSON: the text of each other file in the skill's folder, by its path.
CREATE TABLE skills (
    name        TEXT PRIMARY KEY,
    description TEXT NOT NULL,
    enabled     INTEGER NOT NULL,
    body        TEXT NOT NULL,
    files       TEXT NOT NULL
) STRICT;

-- An address is `<channel>:<chat>`, and then perhaps `:<thread>`. Its session's owner is `channel:<address>`.
ALTER TABLE schedules ADD COLUMN deliver_to TEXT;
CREATE INDEX session_owners_by_session ON session_owners (session_id);

-- Each message of the last two days, so that one which comes again is known.
CREATE TABLE channel_seen (job_id TEXT PRIMARY KEY, sender TEXT NOT NULL, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX channel_seen_by_time ON channel_seen (at);

-- Messages that are yet to be answered. `sealed` is erased when the message becomes a job.
CREATE TABLE channel_inbox (
    seq     INTEGER PRIMARY KEY,
    address TEXT NOT NULL,
    job_id  TEXT NOT NULL UNIQUE,
    sealed  TEXT
) STRICT;

-- What is yet to be sent: an answer in a session, an approval to ask for, or a notice of Odinn's own.
CREATE TABLE channel_outbox (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    address     TEXT NOT NULL,
    message_seq INTEGER,
    approval_id TEXT,
    notice      TEXT,
    parts_sent  INTEGER NOT NULL DEFAULT 0
) STRICT;

-- These queue it in the very commit that makes it so.
CREATE TRIGGER answer_to_deliver AFTER INSERT ON unread BEGIN
    INSERT INTO channel_outbox (address, message_seq)
    SELECT address, new.message_seq FROM (
        SELECT address FROM channel_inbox WHERE job_id = new.run_id
        UNION ALL
        SELECT deliver_to FROM messages CROSS JOIN sessions ON sessions.seq = session_seq
        CROSS JOIN session_owners ON session_id = sessions.id CROSS JOIN schedules ON schedules.id = substr(owner, 10)
        WHERE messages.seq = new.message_seq AND owner LIKE 'schedule:%' AND deliver_to IS NOT NULL
    );
END;

CREATE TRIGGER approval_to_deliver AFTER INSERT ON approvals BEGIN
    INSERT INTO channel_outbox (address, approval_id)
    SELECT address, new.id FROM channel_inbox
    WHERE new.run_id = job_id OR substr(new.run_id, 1, length(job_id) + 1) = job_id || ':'
    UNION ALL
    SELECT deliver_to, new.id FROM schedules
    WHERE deliver_to IS NOT NULL AND (new.run_id = last_job OR substr(new.run_id, 1, length(last_job) + 1) = last_job || ':');
END;

CREATE TRIGGER channel_job_ended AFTER UPDATE OF completed_at ON jobs
WHEN new.actor LIKE 'channel:%' AND new.completed_at IS NOT NULL BEGIN
    INSERT INTO channel_outbox (address, notice)
    SELECT address, 'I could not finish that: ' || coalesce(new.error, new.status) || '.' FROM channel_inbox
    WHERE job_id = new.id AND new.status != 'completed';
    DELETE FROM channel_inbox WHERE job_id = new.id;
END;
