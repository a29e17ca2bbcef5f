-- From this format on, `exchanges.sealed` holds messages as parts, and an answer with provider state has a row too.

-- An exchange's steps with the results that no session may keep. They are sealed with a key that is stored nowhere,
-- so they open only in the process that wrote them, which `process` stands for.
CREATE TABLE fleeting_steps (message_seq INTEGER PRIMARY KEY, process TEXT NOT NULL, sealed TEXT NOT NULL) STRICT;
CREATE INDEX fleeting_steps_by_process ON fleeting_steps (process);

-- Any of them may quote the memory or the session that has just been erased.
CREATE TRIGGER fleeting_steps_erased AFTER UPDATE OF count ON deletions BEGIN
    DELETE FROM fleeting_steps;
END;
