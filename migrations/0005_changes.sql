-- A change's manifest lists each path before and after it, and a snapshot's the state of each path.
CREATE TABLE checkpoints (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    run_id     TEXT NOT NULL,
    workspace  TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    pending    INTEGER NOT NULL, -- files may be half altered; a start rolls them back
    paths      INTEGER NOT NULL,
    label      TEXT,
    digest     TEXT NOT NULL,
    manifest   TEXT NOT NULL,
    root_run_id TEXT NOT NULL -- the plan or agent run that `run_id` is part of, or else the same
) STRICT;

CREATE INDEX checkpoints_by_run ON checkpoints (run_id);
CREATE INDEX checkpoints_by_root ON checkpoints (root_run_id);
CREATE INDEX checkpoints_by_workspace ON checkpoints (workspace);
CREATE INDEX checkpoints_by_age ON checkpoints (created_at);
CREATE INDEX checkpoints_pending ON checkpoints (seq) WHERE pending;

-- The files in the state folder's `saved`. Checkpoints expire oldest first, so one number says when a file can go.
CREATE TABLE saved_files (
    digest      TEXT PRIMARY KEY,
    bytes       INTEGER NOT NULL,
    last_needed INTEGER NOT NULL -- the `seq` of a checkpoint
) STRICT, WITHOUT ROWID;

-- A row lasts from before its container is created until the engine has said that it is gone.
CREATE TABLE sandbox_journal (
    container  TEXT PRIMARY KEY,
    run_id     TEXT NOT NULL,
    socket     TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX runs_for_review ON runs (status) WHERE status = 'needs-review';
