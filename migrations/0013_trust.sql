-- Jobs that had changed files when they stopped, until the owner has read of it.
CREATE TABLE unfinished_jobs (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TRIGGER unfinished_job_deleted AFTER DELETE ON jobs BEGIN
    DELETE FROM unfinished_jobs WHERE id = old.id;
END;

-- A run that waits in a session ends with it. The time -1 marks its approval as orphaned.
DROP TRIGGER conversation_deleted;
CREATE TRIGGER conversation_deleted BEFORE DELETE ON sessions BEGIN
    UPDATE approvals SET expires_at = -1 WHERE NOT claimed AND run_id IN (
        SELECT child_id FROM exchanges CROSS JOIN pauses USING (run_id) WHERE session_seq = old.seq);
    DELETE FROM exchanges WHERE session_seq = old.seq;
    DELETE FROM unread WHERE message_seq IN (SELECT seq FROM messages WHERE session_seq = old.seq);
    DELETE FROM session_owners WHERE session_id = old.id;
END;

-- The memories that a long import has stored so far, a batch a row. They are taken out again unless it completes.
CREATE TABLE import_batches (import_id TEXT NOT NULL, memory_ids TEXT NOT NULL) STRICT;

-- For each provider's key that was stored with an address, that address's origin.
CREATE TABLE key_origins (variable TEXT PRIMARY KEY, origin TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Groups that Telegram has given a new id.
CREATE TABLE channel_moves (
    channel  TEXT NOT NULL,
    old_chat INTEGER NOT NULL,
    new_chat INTEGER NOT NULL,
    PRIMARY KEY (channel, old_chat)
) STRICT, WITHOUT ROWID;

-- Who wrote the message, or the one that is being answered. The allowlist is asked about them again at each step.
ALTER TABLE channel_inbox ADD COLUMN sender INTEGER;
ALTER TABLE channel_outbox ADD COLUMN sender INTEGER;
UPDATE channel_inbox SET sender = (SELECT CAST(sender AS INTEGER) FROM channel_seen seen WHERE seen.job_id = channel_inbox.job_id);

ALTER TABLE unread ADD COLUMN schedule_id TEXT;

DROP TRIGGER answer_to_deliver;
CREATE TRIGGER answer_to_deliver AFTER INSERT ON unread BEGIN
    INSERT INTO channel_outbox (address, sender, message_seq)
    SELECT address, sender, new.message_seq FROM channel_inbox WHERE job_id = new.run_id
    UNION ALL
    SELECT deliver_to, NULL, new.message_seq FROM schedules WHERE id = new.schedule_id AND deliver_to IS NOT NULL;
END;

DROP TRIGGER approval_to_deliver;
CREATE TRIGGER approval_to_deliver AFTER INSERT ON approvals BEGIN
    INSERT INTO channel_outbox (address, sender, approval_id)
    SELECT address, sender, new.id FROM channel_inbox
    WHERE new.run_id = job_id OR substr(new.run_id, 1, length(job_id) + 1) = job_id || ':'
    UNION ALL
    SELECT deliver_to, NULL, new.id FROM schedules
    WHERE deliver_to IS NOT NULL AND (new.run_id = last_job OR substr(new.run_id, 1, length(last_job) + 1) = last_job || ':');
END;

DROP TRIGGER channel_job_ended;
CREATE TRIGGER channel_job_ended AFTER UPDATE OF completed_at ON jobs
WHEN new.actor LIKE 'channel:%' AND new.completed_at IS NOT NULL BEGIN
    INSERT INTO channel_outbox (address, sender, notice)
    SELECT address, sender, 'I could not finish that: ' || coalesce(new.error, new.status) || '.' FROM channel_inbox
    WHERE job_id = new.id AND new.status != 'completed';
    DELETE FROM channel_inbox WHERE job_id = new.id;
END;

CREATE TRIGGER failure_to_deliver AFTER UPDATE OF failures ON schedules
WHEN new.failures > old.failures AND new.deliver_to IS NOT NULL BEGIN
    INSERT INTO channel_outbox (address, notice) VALUES (
        new.deliver_to,
        'The schedule ' || new.name || ' failed: ' || new.last_error || iif(new.failures >= 5, '. It is now paused.', '.')
    );
END;
