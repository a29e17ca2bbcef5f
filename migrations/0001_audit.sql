-- The signed record. `body` is the event exactly as it is signed and served. Every other column
-- and table here is an index of it, which verification recomputes.
CREATE TABLE audit_events (
    seq       INTEGER PRIMARY KEY,
    at        INTEGER NOT NULL, -- milliseconds since the epoch
    label     INTEGER NOT NULL,
    run_id    TEXT,             -- null for an event that belongs to no run
    signature BLOB NOT NULL,
    body      TEXT NOT NULL
) STRICT;

CREATE INDEX audit_events_by_run ON audit_events (run_id);

-- Each combination of the fields that queries filter on, so that totals need no scan.
CREATE TABLE audit_labels (
    id      INTEGER PRIMARY KEY, -- a digest of the next four columns
    type    TEXT NOT NULL,
    tool    TEXT,
    actor   TEXT NOT NULL,
    outcome TEXT NOT NULL,
    events  INTEGER NOT NULL
) STRICT;

CREATE TABLE runs (
    last_seq  INTEGER PRIMARY KEY,
    first_seq INTEGER NOT NULL,
    id        TEXT NOT NULL UNIQUE,
    status    TEXT NOT NULL,
    events    INTEGER NOT NULL
) STRICT;

CREATE INDEX runs_unfinished ON runs (status) WHERE status = 'running';

CREATE TABLE audit_last_verification (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    at       INTEGER NOT NULL,
    valid    INTEGER NOT NULL
) STRICT;
