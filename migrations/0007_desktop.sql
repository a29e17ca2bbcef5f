-- A row lasts from before input is sent to the desktop until its outcome is known. There is at most one.
CREATE TABLE desktop_recovery (
    recovery_id TEXT PRIMARY KEY,
    frame_id    TEXT NOT NULL,
    action      TEXT NOT NULL,
    reason      TEXT NOT NULL
) STRICT, WITHOUT ROWID;
