-- Totals and indexes that keep the first page of each list as quick after a year as on the first day.

ALTER TABLE audit_labels ADD COLUMN tokens INTEGER NOT NULL DEFAULT 0;

UPDATE audit_labels SET tokens = used.tokens FROM (
    SELECT label, coalesce(sum(body ->> '$.data.output.usage.totalTokens'), 0) AS tokens FROM audit_events
    WHERE label IN (SELECT id FROM audit_labels WHERE type = 'task.completed' AND tool = 'model.chat') GROUP BY label
) used WHERE id = used.label;

-- That of the run's last event.
ALTER TABLE runs ADD COLUMN label INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET label = coalesce((SELECT label FROM audit_events WHERE seq = last_seq), 0);

CREATE INDEX runs_incomplete ON runs (last_seq, status, label) WHERE status != 'completed';
CREATE INDEX runs_awaiting ON runs (status) WHERE status = 'awaiting_approval';

CREATE TABLE run_counts (
    label  INTEGER NOT NULL,
    status TEXT NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (label, status)
) STRICT, WITHOUT ROWID;

INSERT INTO run_counts SELECT label, status, count(*) FROM runs GROUP BY label, status;

CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
    INSERT INTO run_counts VALUES (new.label, new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER run_moved AFTER UPDATE OF status, label ON runs BEGIN
    INSERT INTO run_counts VALUES (old.label, old.status, -1), (new.label, new.status, 1)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;

CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
    UPDATE run_counts SET count = count - 1 WHERE label = old.label AND status = old.status;
END;

-- The category of each label that a run may have, and of each tool and actor of an open job (whose label is null).
CREATE VIEW categories AS
SELECT label, tool, actor, CASE
        WHEN actor = 'gateway' AND tool IN ('job.healthcheck', 'session.list', 'session.read', 'session.conversation',
            'project.list', 'goal.list', 'memory.search', 'memory.browse', 'memory.curate') THEN 'system'
        WHEN actor = 'cron' THEN 'automation'
        WHEN actor = 'agent' OR tool IN ('agent.run', 'model.chat') THEN 'agent'
        ELSE 'user'
    END AS category
FROM (
    SELECT id AS label, tool, actor FROM audit_labels WHERE tool IS NOT NULL
    UNION ALL
    SELECT DISTINCT NULL, tool, actor FROM jobs INDEXED BY jobs_open WHERE completed_at IS NULL
);

-- A task is an open job, or else a run. These are the ones that are yet to end.
DROP VIEW tasks;
CREATE VIEW active_tasks AS
SELECT id, tool, actor, category, replace(status, 'awaiting-', 'awaiting_') AS status, updated_at, seq AS position,
    coalesce(error, '') AS message
FROM jobs INDEXED BY jobs_open CROSS JOIN (SELECT * FROM categories WHERE label IS NULL) USING (tool, actor)
WHERE completed_at IS NULL
UNION ALL
SELECT runs.id, tool, actor, category, status, at, last_seq, coalesce(body ->> 'message', '')
FROM (SELECT * FROM runs WHERE status = 'running' UNION ALL SELECT * FROM runs WHERE status = 'awaiting_approval') runs
CROSS JOIN categories USING (label) CROSS JOIN audit_events ON seq = last_seq
WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = runs.id AND completed_at IS NULL);

CREATE INDEX sessions_by_update ON sessions (updated_at);
CREATE INDEX sessions_by_project_and_update ON sessions (project_id, updated_at);

-- The run that made the calls, so that a conversation can offer to undo them.
ALTER TABLE exchanges ADD COLUMN run_id TEXT;
