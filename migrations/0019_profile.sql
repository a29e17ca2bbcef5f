ALTER TABLE memories ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
CREATE INDEX memories_pinned ON memories (seq) WHERE pinned;
CREATE INDEX memories_by_time ON memories (at);

-- The model that made all stored vectors.
CREATE TABLE embedding_model (name TEXT NOT NULL) STRICT;
INSERT INTO embedding_model VALUES ('all-MiniLM-L6-v2');

-- As `memory_vectors`, for the latest messages.
CREATE TABLE message_vectors (seq INTEGER PRIMARY KEY, vector BLOB NOT NULL) STRICT;

-- The owner's own messages that no learning pass has read yet.
CREATE TABLE unlearned (
    message_seq INTEGER PRIMARY KEY,
    session_id  TEXT NOT NULL,
    due_at      INTEGER NOT NULL
) STRICT;

CREATE TABLE memory_suggestions (
    id         TEXT NOT NULL UNIQUE,
    at         INTEGER NOT NULL,
    text       TEXT NOT NULL,
    replaces   TEXT, -- the id of the memory that it would correct
    session_id TEXT NOT NULL,
    run_id     TEXT NOT NULL
) STRICT;

CREATE TRIGGER session_traces_deleted BEFORE DELETE ON sessions BEGIN
    DELETE FROM message_vectors WHERE seq IN (SELECT seq FROM messages WHERE session_seq = old.seq);
    DELETE FROM unlearned WHERE session_id = old.id;
    DELETE FROM memory_suggestions WHERE session_id = old.id;
END;

CREATE TRIGGER memory_suggestions_deleted AFTER DELETE ON memories BEGIN
    DELETE FROM memory_suggestions WHERE replaces = old.id OR text = old.body ->> 'text';
END;
