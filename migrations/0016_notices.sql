-- What the owner is to be told. A notice holds no text of its own, so that erasing its subject erases it.
CREATE TABLE notices (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    at          INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    -- The id of a run, an approval or a schedule, as the kind has it.
    subject     TEXT NOT NULL,
    message_seq INTEGER,
    -- When it was due, if it came late.
    due_at      INTEGER,
    -- The chat that has been told already.
    told        TEXT
) STRICT;
CREATE INDEX notices_by_time ON notices (at);
CREATE INDEX notices_by_subject ON notices (subject);

-- How far each target has come through the notices.
CREATE TABLE notice_targets (
    name       TEXT PRIMARY KEY,
    sent_seq   INTEGER NOT NULL,
    failures   INTEGER NOT NULL DEFAULT 0, -- in a row
    last_error TEXT
) STRICT, WITHOUT ROWID;

ALTER TABLE unread ADD COLUMN kind TEXT NOT NULL DEFAULT 'answer';
ALTER TABLE unread ADD COLUMN due_at INTEGER;

INSERT INTO notices (at, kind, subject, message_seq)
SELECT at, 'answer', run_id, seq FROM unread CROSS JOIN messages ON seq = message_seq ORDER BY seq;

-- `schedule` may now also be @once, @hook or @watch, and `target` then holds the hook's name or the folder.
ALTER TABLE schedules ADD COLUMN target TEXT;
ALTER TABLE schedules ADD COLUMN once_at INTEGER;
ALTER TABLE schedules ADD COLUMN secret_digest TEXT;
ALTER TABLE schedules ADD COLUMN max_per_hour INTEGER;
ALTER TABLE schedules ADD COLUMN sealed_condition TEXT;
ALTER TABLE schedules ADD COLUMN seen_digest TEXT; -- of the condition's last result
ALTER TABLE schedules ADD COLUMN to_inbox INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN shows_last_answer INTEGER NOT NULL DEFAULT 0;
-- Where it was asked for.
ALTER TABLE schedules ADD COLUMN session_id TEXT;
ALTER TABLE schedules ADD COLUMN deliver_sender INTEGER;

CREATE INDEX jobs_by_schedule ON jobs (schedule_id, scheduled_for) WHERE schedule_id IS NOT NULL;
CREATE INDEX exchanges_by_run ON exchanges (run_id) WHERE run_id IS NOT NULL;
