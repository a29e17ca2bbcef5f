CREATE INDEX jobs_unsuccessful ON jobs (status, updated_at) WHERE completed_at IS NOT NULL AND status != 'completed';

-- In these, the memories of one scope or kind are in order of storing, so a page reads only its own.
CREATE INDEX memories_in_scope ON memories (scope);
CREATE INDEX memories_of_kind ON memories (kind);

-- Expired memories count here until they are deleted.
CREATE TABLE memory_counts (
    namespace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    tier      TEXT NOT NULL,
    count     INTEGER NOT NULL,
    PRIMARY KEY (namespace, kind, tier)
) STRICT, WITHOUT ROWID;
INSERT INTO memory_counts SELECT namespace, kind, tier, count(*) FROM memories GROUP BY namespace, kind, tier;

CREATE TRIGGER memory_counted AFTER INSERT ON memories BEGIN
    INSERT INTO memory_counts VALUES (new.namespace, new.kind, new.tier, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER memory_uncounted AFTER DELETE ON memories BEGIN
    UPDATE memory_counts SET count = count - 1 WHERE (namespace, kind, tier) = (old.namespace, old.kind, old.tier);
    DELETE FROM memory_counts WHERE (namespace, kind, tier, count) = (old.namespace, old.kind, old.tier, 0);
END;
