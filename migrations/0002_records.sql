-- `seq` orders rows and is what cursors hold, so a table that loses rows never reuses one.
-- Times are milliseconds since the epoch, and `tags` and `notes` are JSON lists.

CREATE TABLE projects (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    status      TEXT NOT NULL,
    tags        TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL
) STRICT;

INSERT INTO projects VALUES (1, 'project_default', 'Workspace', '', 'active', '[]', unixepoch() * 1000, unixepoch() * 1000);

CREATE TABLE sessions (
    seq               INTEGER PRIMARY KEY AUTOINCREMENT,
    id                TEXT NOT NULL UNIQUE,
    title             TEXT NOT NULL,
    project_id        TEXT NOT NULL,
    tags              TEXT NOT NULL,
    actor             TEXT NOT NULL,
    source            TEXT NOT NULL,
    created_at        INTEGER NOT NULL,
    updated_at        INTEGER NOT NULL,
    message_count     INTEGER NOT NULL DEFAULT 0,
    last_message_role TEXT
) STRICT;

CREATE INDEX sessions_by_project ON sessions (project_id);

CREATE TABLE messages (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    session_seq INTEGER NOT NULL,
    id          TEXT NOT NULL,
    at          INTEGER NOT NULL,
    role        TEXT NOT NULL,
    actor       TEXT NOT NULL,
    source      TEXT NOT NULL,
    provider    TEXT,
    model       TEXT,
    external_id TEXT,
    content     TEXT NOT NULL
) STRICT;

CREATE INDEX messages_by_session ON messages (session_seq);
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_seq, external_id) WHERE external_id IS NOT NULL;

-- The daemon makes the terms. With secure-delete, a deleted row's terms leave the index at once.
CREATE VIRTUAL TABLE message_words USING fts5 (terms, detail = none, columnsize = 0, tokenize = "ascii tokenchars '+#'");
INSERT INTO message_words (message_words, rank) VALUES ('secure-delete', 1);

CREATE TABLE goals (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    title       TEXT NOT NULL,
    description TEXT NOT NULL,
    status      TEXT NOT NULL,
    tags        TEXT NOT NULL,
    project_id  TEXT NOT NULL,
    session_id  TEXT,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    notes       TEXT NOT NULL DEFAULT '[]'
) STRICT;

CREATE INDEX goals_by_project ON goals (project_id, status);
CREATE INDEX goals_by_session ON goals (session_id) WHERE session_id IS NOT NULL;

-- How many rows with private text were ever deleted, and up to which count the disk was scrubbed of them.
CREATE TABLE deletions (count INTEGER NOT NULL, scrubbed INTEGER NOT NULL) STRICT;
INSERT INTO deletions VALUES (0, 0);

CREATE TRIGGER session_moved AFTER UPDATE OF project_id ON sessions BEGIN
    UPDATE goals SET project_id = new.project_id WHERE session_id = new.id;
END;

CREATE TRIGGER session_deleted AFTER DELETE ON sessions BEGIN
    DELETE FROM message_words WHERE rowid IN (SELECT seq FROM messages WHERE session_seq = old.seq);
    DELETE FROM messages WHERE session_seq = old.seq;
    UPDATE deletions SET count = count + 1;
END;
