-- The calls that a paused run waits for. It goes on once it has heard the end of each.
CREATE TABLE held_calls (
    child_id TEXT NOT NULL UNIQUE,
    run_id   TEXT NOT NULL,
    tool     TEXT NOT NULL,
    is_heard INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX held_calls_by_run ON held_calls (run_id);

INSERT INTO held_calls (child_id, run_id, tool) SELECT child_id, run_id, child_tool FROM pauses;
ALTER TABLE pauses DROP COLUMN child_tool;

CREATE TRIGGER pause_deleted AFTER DELETE ON pauses BEGIN
    DELETE FROM held_calls WHERE run_id = old.run_id;
END;

DROP TRIGGER conversation_deleted;
CREATE TRIGGER conversation_deleted BEFORE DELETE ON sessions BEGIN
    UPDATE approvals SET expires_at = -1 WHERE NOT claimed AND run_id IN (
        SELECT child_id FROM exchanges CROSS JOIN held_calls USING (run_id) WHERE session_seq = old.seq);
    DELETE FROM exchanges WHERE session_seq = old.seq;
    DELETE FROM unread WHERE message_seq IN (SELECT seq FROM messages WHERE session_seq = old.seq);
    DELETE FROM session_owners WHERE session_id = old.id;
END;

-- The messages in chats whose buttons answer an approval.
CREATE TABLE channel_questions (
    address     TEXT NOT NULL,
    message_id  INTEGER NOT NULL,
    approval_id TEXT NOT NULL,
    PRIMARY KEY (address, message_id)
) STRICT, WITHOUT ROWID;

-- Both are JSON. A sign-in's tokens are not here, but among the secrets.
ALTER TABLE mcp_servers ADD COLUMN prompts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE mcp_servers ADD COLUMN sign_in TEXT NOT NULL DEFAULT 'null';
