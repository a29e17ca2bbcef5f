-- A job's id is also its run's. `sealed` is the encrypted request, and is erased when the job ends.
CREATE TABLE jobs (
    seq           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL UNIQUE,
    status        TEXT NOT NULL,
    tool          TEXT NOT NULL,
    actor         TEXT NOT NULL,
    digest        TEXT NOT NULL, -- of the request, to tell a repeat from a clash
    attempts      INTEGER NOT NULL DEFAULT 0,
    timeout_ms    INTEGER NOT NULL,
    retry_safe    INTEGER NOT NULL,
    live_only     INTEGER NOT NULL, -- `sealed` opens only in the process that wrote it
    created_at    INTEGER NOT NULL,
    updated_at    INTEGER NOT NULL,
    started_at    INTEGER,
    completed_at  INTEGER,
    recovered_at  INTEGER,
    schedule_id   TEXT,
    scheduled_for INTEGER,
    error         TEXT,
    resolution    TEXT, -- JSON, as are the next two, which hold recorded forms
    result        TEXT,
    payload       TEXT NOT NULL,
    sealed        TEXT
) STRICT;

CREATE INDEX jobs_open ON jobs (status) WHERE completed_at IS NULL;
CREATE INDEX jobs_by_update ON jobs (updated_at);

CREATE TABLE job_counts (status TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
    INSERT INTO job_counts VALUES (new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER job_moved AFTER UPDATE OF status ON jobs BEGIN
    INSERT INTO job_counts VALUES (old.status, -1), (new.status, 1)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;

CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN
    UPDATE job_counts SET count = count - 1 WHERE status = old.status;
END;

-- A settled job goes when its run is pruned from the audit.
CREATE TRIGGER run_pruned AFTER DELETE ON runs BEGIN
    DELETE FROM jobs WHERE id = old.id AND status IN ('completed', 'failed', 'cancelled');
END;

-- Ids that belong to work which may have no run yet.
CREATE VIEW reserved_run_ids AS SELECT id FROM jobs;

-- A row lasts from the request until the approved run has ended.
CREATE TABLE approvals (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    run_id     TEXT NOT NULL UNIQUE,
    claimed    INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    sealed     TEXT NOT NULL
) STRICT;

CREATE INDEX approvals_by_expiry ON approvals (expires_at) WHERE NOT claimed;

CREATE TABLE grants (
    id         TEXT NOT NULL UNIQUE,
    tool       TEXT NOT NULL,
    workspace  TEXT NOT NULL,
    path       TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE schedules (
    id          TEXT NOT NULL UNIQUE,
    name        TEXT NOT NULL,
    schedule    TEXT NOT NULL,
    timezone    TEXT NOT NULL,
    enabled     INTEGER NOT NULL,
    tool        TEXT NOT NULL,
    workspace   TEXT NOT NULL,
    timeout_ms  INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    next_run_at INTEGER NOT NULL,
    armed_at    INTEGER NOT NULL, -- when `next_run_at` was worked out
    last_job    TEXT,
    last_run_at INTEGER,
    last_error  TEXT, -- empty after a success
    failures    INTEGER NOT NULL, -- in a row
    sealed      TEXT NOT NULL -- the input
) STRICT;

CREATE TRIGGER scheduled_job_ended AFTER UPDATE OF completed_at ON jobs
WHEN new.schedule_id IS NOT NULL AND old.completed_at IS NULL AND new.completed_at IS NOT NULL BEGIN
    UPDATE schedules SET last_run_at = new.scheduled_for, last_error = coalesce(new.error, ''),
        failures = CASE new.status WHEN 'completed' THEN 0 WHEN 'cancelled' THEN failures ELSE failures + 1 END
    WHERE id = new.schedule_id AND last_job = new.id;
END;

CREATE TRIGGER schedule_kept_failing AFTER UPDATE OF failures ON schedules WHEN new.failures >= 5 BEGIN
    UPDATE schedules SET enabled = false WHERE id = new.id;
END;

CREATE VIEW paused_schedules AS
SELECT id, name, 'it failed ' || failures || ' times running: ' || last_error AS reason
FROM schedules WHERE NOT enabled AND failures >= 5;

-- One row for each run, and for each job that has no run yet.
CREATE VIEW tasks AS
SELECT *, CASE
        WHEN actor = 'gateway' AND tool IN ('job.healthcheck', 'session.list', 'session.read', 'project.list',
            'goal.list', 'memory.search', 'memory.browse', 'memory.curate') THEN 'system'
        WHEN actor = 'cron' THEN 'automation'
        WHEN actor = 'agent' OR tool IN ('agent.run', 'model.chat') THEN 'agent'
        ELSE 'user'
    END AS category
FROM (
    SELECT runs.id, label.tool, label.actor, runs.events AS event_count, runs.last_seq AS position,
        replace(coalesce(jobs.status, runs.status), 'awaiting-', 'awaiting_') AS status,
        coalesce(jobs.started_at, (SELECT at FROM audit_events WHERE seq = first_seq)) AS started_at,
        max(last.at, coalesce(jobs.updated_at, 0)) AS updated_at,
        iif(runs.status = 'completed', '', coalesce(last.body ->> 'message', '')) AS message,
        jobs.id IS NOT NULL AS has_job
    FROM runs CROSS JOIN audit_events last ON last.seq = last_seq CROSS JOIN audit_labels label ON label.id = last.label
    LEFT JOIN jobs ON jobs.id = runs.id
    UNION ALL
    SELECT id, tool, actor, 0, seq, replace(status, 'awaiting-', 'awaiting_'), coalesce(started_at, created_at),
        updated_at, coalesce(error, ''), true
    FROM jobs WHERE id NOT IN (SELECT id FROM runs)
);

-- Where the audit's chain starts once it has been pruned: the last event removed, and a signature over that.
CREATE TABLE audit_anchor (
    only_row        INTEGER PRIMARY KEY CHECK (only_row = 1),
    seq             INTEGER NOT NULL,
    at              INTEGER NOT NULL,
    event_signature BLOB NOT NULL,
    signature       BLOB NOT NULL
) STRICT;
