-- A run carries the chat that gets its answers and questions, and the daemon queues them.
DROP TRIGGER answer_to_deliver;
DROP TRIGGER approval_to_deliver;
DROP TRIGGER channel_job_ended;
DROP TRIGGER failure_to_deliver;
DROP TRIGGER scheduled_job_ended;
DROP TRIGGER schedule_kept_failing;

ALTER TABLE unread DROP COLUMN schedule_id;
ALTER TABLE jobs ADD COLUMN reply_address TEXT;
ALTER TABLE jobs ADD COLUMN reply_sender INTEGER;

UPDATE jobs SET reply_address = inbox.address, reply_sender = inbox.sender
FROM channel_inbox inbox WHERE inbox.job_id = jobs.id;

UPDATE jobs SET reply_address = (SELECT deliver_to FROM schedules WHERE schedules.id = schedule_id)
WHERE completed_at IS NULL AND schedule_id IS NOT NULL;
