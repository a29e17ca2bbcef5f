-- What a checkpoint's change has done to Git's branches, as a JSON list.
ALTER TABLE checkpoints ADD COLUMN tip_moves TEXT NOT NULL DEFAULT '[]';

-- Changes that wait for their owner's review.
CREATE TABLE drafts (
    id             TEXT PRIMARY KEY,
    workspace      TEXT NOT NULL,
    -- The conversation whose next turn goes on with it.
    session_id     TEXT,
    -- The run that worked in it last.
    run_id         TEXT NOT NULL,
    -- The run that asks whether to apply it.
    review_run_id  TEXT,
    created_at     INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    sealed_request TEXT NOT NULL,
    sealed_summary TEXT,
    left_out       TEXT NOT NULL DEFAULT '[]',
    left_out_count INTEGER NOT NULL DEFAULT 0,
    -- The paths that met a conflict when a turn took the draft up again.
    conflicts      TEXT NOT NULL DEFAULT '[]'
) STRICT;

CREATE TABLE draft_edits (
    draft_id        TEXT NOT NULL,
    path            TEXT NOT NULL,
    -- Its state before and after, as a checkpoint's manifest has it.
    entry           TEXT NOT NULL,
    bytes           INTEGER NOT NULL,
    sealed_original TEXT,
    sealed_content  TEXT NOT NULL
) STRICT;
CREATE INDEX draft_edits_by_draft ON draft_edits (draft_id, path, bytes);

CREATE TABLE draft_commands (
    seq      INTEGER PRIMARY KEY,
    draft_id TEXT NOT NULL,
    run_id   TEXT NOT NULL UNIQUE,
    sealed   TEXT NOT NULL
) STRICT;
CREATE INDEX draft_commands_by_draft ON draft_commands (draft_id);
