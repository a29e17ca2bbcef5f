-- `body` is the memory as it is served. A memory that is forgotten or superseded is deleted.
CREATE TABLE memories (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    scope      TEXT NOT NULL, -- `global:`, `project:<id>` or `session:<id>`
    kind       TEXT NOT NULL,
    namespace  TEXT NOT NULL,
    subject    TEXT NOT NULL, -- in lower case
    tier       TEXT NOT NULL,
    at         INTEGER NOT NULL,
    expires_at INTEGER NOT NULL, -- the largest integer for never
    likeness   INTEGER NOT NULL, -- a digest of what makes two memories duplicates
    length     INTEGER NOT NULL, -- in terms, up to 1,023
    body       TEXT NOT NULL
) STRICT;

-- These cover every filter, so that choosing what to rank reads no bodies.
CREATE INDEX memories_by_scope ON memories (scope, kind, namespace, subject, expires_at);
CREATE INDEX memories_by_namespace ON memories (namespace, kind, tier, at, expires_at);
CREATE INDEX memories_by_expiry ON memories (expires_at);
CREATE INDEX memories_by_likeness ON memories (likeness);

-- Its rowid is `seq * 1024 + length`, so that the index alone gives all that BM25 needs.
CREATE VIRTUAL TABLE memory_words USING fts5 (terms, columnsize = 0, tokenize = "ascii tokenchars '+#'");
INSERT INTO memory_words (memory_words, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE memory_occurrences USING fts5vocab (memory_words, instance);

-- Filled in order of `seq`, so the memories past the last row are those still to embed.
CREATE TABLE memory_vectors (
    seq    INTEGER PRIMARY KEY,
    vector BLOB NOT NULL -- 384 signed bytes
) STRICT;

CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN
    DELETE FROM memory_words WHERE rowid = old.seq * 1024 + old.length;
    DELETE FROM memory_vectors WHERE seq = old.seq;
    UPDATE deletions SET count = count + 1;
END;

CREATE TRIGGER session_memories_moved AFTER UPDATE OF project_id ON sessions BEGIN
    UPDATE memories SET body = json_set(body, '$.projectId', new.project_id) WHERE scope = 'session:' || new.id;
END;

-- A summary, or a correction of one, quotes the session's messages.
CREATE TRIGGER session_summary_deleted AFTER DELETE ON sessions BEGIN
    DELETE FROM memories WHERE scope = 'session:' || old.id AND subject = scope;
END;
