-- A filtered query of the audit reads the events that match, and no others.
CREATE INDEX audit_events_by_label ON audit_events (label, at, run_id);

-- Runs are counted apart for each stretch of 2^14 events, so that those of any days can be summed.
DROP TRIGGER run_added;
DROP TRIGGER run_moved;
DROP TRIGGER run_deleted;
DROP TABLE run_counts;

CREATE TABLE run_counts (
    stretch INTEGER NOT NULL, -- last_seq >> 14
    label   INTEGER NOT NULL,
    status  TEXT NOT NULL,
    count   INTEGER NOT NULL,
    PRIMARY KEY (stretch, label, status)
) STRICT, WITHOUT ROWID;

INSERT INTO run_counts SELECT last_seq >> 14, label, status, count(*) FROM runs GROUP BY 1, 2, 3;

CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
    INSERT INTO run_counts VALUES (new.last_seq >> 14, new.label, new.status, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER run_moved AFTER UPDATE OF last_seq, status, label ON runs BEGIN
    INSERT INTO run_counts
    VALUES (old.last_seq >> 14, old.label, old.status, -1), (new.last_seq >> 14, new.label, new.status, 1)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;

CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
    UPDATE run_counts SET count = count - 1
    WHERE (stretch, label, status) = (old.last_seq >> 14, old.label, old.status);
END;
