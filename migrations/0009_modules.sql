-- Agent graphs. They hold digests and no text. `authority` is JSON: the parent's capabilities, and its workspace.
CREATE TABLE graphs (
    seq              INTEGER PRIMARY KEY,
    graph_run_id     TEXT NOT NULL UNIQUE,
    parent_run_id    TEXT NOT NULL UNIQUE,
    status           TEXT NOT NULL,
    facts            TEXT NOT NULL, -- JSON: all of the record that never changes
    authority        TEXT NOT NULL,
    created_at       INTEGER NOT NULL,
    started_at       INTEGER,
    completed_at     INTEGER,
    error_code       TEXT,
    successor_job_id TEXT
) STRICT;

CREATE INDEX graphs_by_status ON graphs (status);

CREATE TABLE graph_nodes (
    parent_run_id    TEXT NOT NULL,
    node_id          TEXT NOT NULL,
    status           TEXT NOT NULL,
    facts            TEXT NOT NULL,
    execution_run_id TEXT,
    result_digest    TEXT,
    error_code       TEXT,
    started_at       INTEGER,
    settled_at       INTEGER,
    PRIMARY KEY (parent_run_id, node_id)
) STRICT, WITHOUT ROWID;

-- However a graph's job ends, by a crash or before it began too, the graph ends in the same commit.
CREATE TRIGGER graph_job_ended AFTER UPDATE OF completed_at ON jobs
WHEN new.tool = 'agent.delegate' AND old.completed_at IS NULL AND new.completed_at IS NOT NULL BEGIN
    UPDATE graph_nodes SET status = iif(status = 'running', 'needs-review', 'cancelled'), settled_at = new.completed_at,
        error_code = iif(status = 'running', 'INTERRUPTED', NULL)
    WHERE parent_run_id = new.id AND settled_at IS NULL;

    UPDATE graphs SET completed_at = new.completed_at, status = (
        SELECT CASE
            WHEN max(node.status = 'needs-review') THEN 'needs-review'
            WHEN max(node.status IN ('failed', 'blocked')) OR new.status = 'failed' THEN 'failed'
            WHEN max(node.status = 'cancelled') THEN 'cancelled'
            ELSE new.status
        END FROM graph_nodes node WHERE node.parent_run_id = new.id
    ), error_code = (SELECT error_code FROM graph_nodes WHERE parent_run_id = new.id AND error_code IS NOT NULL ORDER BY settled_at)
    WHERE parent_run_id = new.id AND completed_at IS NULL;
END;

-- Runemark. `contract` and `results` are redacted JSON.
CREATE TABLE proofs (
    seq         INTEGER PRIMARY KEY,
    contract_id TEXT NOT NULL UNIQUE,
    run_id      TEXT NOT NULL,
    contract    TEXT NOT NULL,
    passed      INTEGER, -- null until it has ended
    results     TEXT NOT NULL DEFAULT '[]'
) STRICT;

CREATE INDEX proofs_by_run ON proofs (run_id);

-- Raven Route.
CREATE TABLE observations (
    run_id             TEXT NOT NULL,
    task_class         TEXT NOT NULL,
    provider_id        TEXT NOT NULL,
    model_id           TEXT NOT NULL,
    verified           INTEGER NOT NULL,
    partially_verified INTEGER NOT NULL,
    reliable           INTEGER NOT NULL,
    compliant          INTEGER NOT NULL,
    rollback_free      INTEGER NOT NULL,
    duration_ms        REAL NOT NULL,
    cost_usd           REAL
) STRICT;

CREATE INDEX observations_by_run ON observations (run_id);

-- Their sums, so that a choice costs the same however many there are.
CREATE TABLE observation_totals (
    task_class         TEXT NOT NULL,
    provider_id        TEXT NOT NULL,
    model_id           TEXT NOT NULL,
    observations       INTEGER NOT NULL,
    verified           INTEGER NOT NULL,
    partially_verified INTEGER NOT NULL,
    reliable           INTEGER NOT NULL,
    compliant          INTEGER NOT NULL,
    rollback_free      INTEGER NOT NULL,
    duration_ms        REAL NOT NULL,
    priced             INTEGER NOT NULL,
    cost_usd           REAL NOT NULL,
    PRIMARY KEY (task_class, provider_id, model_id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER observation_added AFTER INSERT ON observations BEGIN
    INSERT INTO observation_totals VALUES (new.task_class, new.provider_id, new.model_id, 1, new.verified, new.partially_verified,
        new.reliable, new.compliant, new.rollback_free, new.duration_ms, new.cost_usd IS NOT NULL, coalesce(new.cost_usd, 0))
    ON CONFLICT DO UPDATE SET observations = observations + 1, verified = verified + excluded.verified,
        partially_verified = partially_verified + excluded.partially_verified, reliable = reliable + excluded.reliable,
        compliant = compliant + excluded.compliant, rollback_free = rollback_free + excluded.rollback_free,
        duration_ms = duration_ms + excluded.duration_ms, priced = priced + excluded.priced, cost_usd = cost_usd + excluded.cost_usd;
END;

CREATE TRIGGER observation_judged AFTER UPDATE ON observations BEGIN
    UPDATE observation_totals SET verified = verified + new.verified - old.verified,
        partially_verified = partially_verified + new.partially_verified - old.partially_verified
    WHERE (task_class, provider_id, model_id) = (new.task_class, new.provider_id, new.model_id);
END;

CREATE TRIGGER proof_ended AFTER UPDATE OF passed ON proofs BEGIN
    UPDATE observations SET verified = new.passed, partially_verified = false
    WHERE run_id = new.run_id OR run_id > new.run_id || ':' AND run_id < new.run_id || ';';
END;

-- Capability tokens. The token itself is never stored.
CREATE TABLE token_claims (
    id         TEXT NOT NULL UNIQUE,
    run_id     TEXT NOT NULL,
    claims     TEXT NOT NULL,
    max_uses   INTEGER NOT NULL,
    uses       INTEGER NOT NULL DEFAULT 0,
    revoked_at INTEGER
) STRICT;

CREATE INDEX token_claims_by_run ON token_claims (run_id);

-- Counterfactuals. `plan` is sealed, and `baseline` is the state of each path as it was copied.
CREATE TABLE candidates (
    run_id    TEXT NOT NULL UNIQUE,
    group_id  TEXT NOT NULL,
    workspace TEXT NOT NULL,
    status    TEXT NOT NULL,
    proof     TEXT NOT NULL DEFAULT '[]',
    plan      TEXT NOT NULL,
    baseline  TEXT NOT NULL
) STRICT;

CREATE INDEX candidates_by_group ON candidates (group_id);
