//! Removing the oldest events, once an export holds them.
//!
//! A signed anchor stands for the last event removed, so the chain still has a start that cannot be
//! moved.

use serde::Serialize;
use serde_json::json;
use sqlx::{SqliteConnection, SqlitePool};

use super::{Audit, Event, EventType, Recorded, chain::Link, export::Manifest, query::moment};
use crate::{
    clock::Time,
    error::{Error, Result},
    secrets::PrivateKey,
};

/// For each commit, so that other writes get their turn and the write-ahead log stays small.
const EVENTS_AT_ONCE: i64 = 4000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    ok: bool,
    removed: i64,
    /// Events from before the date that stay, since no export has them.
    not_exported: i64,
    /// A run that is open, or goes on past the cut. It stays whole, and so does all that follows
    /// its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_by_run: Option<String>,
    first_seq: i64,
}

fn sign(key: &PrivateKey, link: &Link) -> [u8; 32] {
    key.sign("anchor", &[&link.seq.to_be_bytes(), &link.signature])
}

/// What the first stored event follows. An anchor that is not signed counts for nothing, which
/// leaves a gap.
pub async fn anchor(readers: &SqlitePool, key: &PrivateKey) -> Result<Link> {
    let stored = sqlx::query_as::<_, (i64, Time, Vec<u8>, Vec<u8>)>(
        "SELECT seq, at, event_signature, signature FROM audit_anchor",
    );
    let stored = stored
        .fetch_optional(readers)
        .await?
        .map(|(seq, at, signature, own)| (Link { seq, at, signature }, own));
    Ok(stored
        .filter(|(link, own)| sign(key, link) == **own)
        .map(|(link, _)| link)
        .unwrap_or_default())
}

impl Audit {
    /// `before` is a time, or a date for the start of that UTC day.
    pub async fn prune(&self, before: &str, actor: &str) -> Result<Pruned> {
        let before = moment("before", before, 0)?;
        let _alone = self.pruning.write().await;
        let (start, end) = self.verified_span().await?;
        let first_kept = sqlx::query_scalar::<_, i64>(
            "SELECT seq FROM audit_events WHERE at >= ? ORDER BY seq LIMIT 1",
        );
        let wanted = first_kept
            .bind(before)
            .fetch_optional(&self.readers)
            .await?
            .map_or(end, |kept| end.min(kept - 1));
        let exported = wanted.min(self.exported_through(end).await?).max(start);
        if exported == start && wanted > start {
            return Err(
                Error::conflict("no export covers these events, so none was removed")
                    .hint("Run `odinn audit export` first."),
            );
        }
        let (through, held_by_run) = self.cut_between_runs(exported).await?;
        if through > start {
            let data = json!({"before": before, "firstSeq": start + 1, "lastSeq": through});
            self.record(vec![Event::standalone(EventType::Pruned, actor, &data)])
                .await?;
            // The head must not be left naming an event that is about to go.
            let tip = self.tip.borrow().clone();
            self.head.advance(tip).await?;
        }
        for after in (start..through).step_by(EVENTS_AT_ONCE as usize) {
            let key = self.private_key();
            let last = through.min(after + EVENTS_AT_ONCE);
            self.change(move |db| Box::pin(async move { remove_through(db, &key, last).await }))
                .await?;
        }
        Ok(Pruned {
            ok: true,
            removed: through - start,
            not_exported: wanted - exported,
            held_by_run,
            first_seq: through + 1,
        })
    }

    /// The latest event up to `wanted` that leaves every run whole or gone, and the run that moved
    /// it back.
    async fn cut_between_runs(&self, wanted: i64) -> Result<(i64, Option<String>)> {
        let mut cut = wanted;
        let mut held_by = None;
        loop {
            let earliest = sqlx::query_as::<_, (i64, String)>(
                "SELECT first_seq, id FROM runs
                 WHERE first_seq <= ?1
                 AND (last_seq > ?1 OR status IN ('running', 'awaiting_approval', 'needs-review'))
                 ORDER BY first_seq LIMIT 1",
            );
            let Some((first, id)) = earliest.bind(cut).fetch_optional(&self.readers).await? else {
                return Ok((cut, held_by));
            };
            cut = first - 1;
            held_by = held_by.or(Some(id));
        }
    }

    /// Each export holds all that was stored at the time, so the latest reaches furthest.
    async fn exported_through(&self, verified_end: i64) -> Result<i64> {
        let latest = sqlx::query_scalar::<_, String>(
            "SELECT body FROM audit_events WHERE seq <= ?
             AND label IN (SELECT id FROM audit_labels WHERE type = 'audit.exported')
             ORDER BY seq DESC LIMIT 1",
        );
        let Some(body) = latest
            .bind(verified_end)
            .fetch_optional(&self.readers)
            .await?
        else {
            return Ok(0);
        };
        Ok(Recorded::parse(&body)?.data::<Manifest>()?.last_seq)
    }
}

/// Between two commits of one pruning, a run may have only its later events.
const REMOVE: &str = "
    UPDATE audit_labels SET events = events - gone.count,
    tokens = iif(tokens > 0, tokens - gone.used, 0) FROM (
        SELECT label, count(*) AS count,
        sum(min(coalesce(body ->> '$.data.output.usage.totalTokens', 0), 0xffffffff)) AS used
        FROM audit_events WHERE seq <= ?1 GROUP BY +label
    ) gone WHERE id = gone.label;
    DELETE FROM audit_labels WHERE events = 0;
    DELETE FROM runs WHERE last_seq <= ?1;
    UPDATE runs SET (first_seq, events) = (SELECT min(seq), count(*) FROM audit_events
    WHERE run_id = runs.id AND seq > ?1)
    WHERE id IN (SELECT run_id FROM audit_events WHERE seq <= ?1);
    DELETE FROM run_counts WHERE count = 0;
    DELETE FROM audit_events WHERE seq <= ?1;
    REPLACE INTO audit_anchor (only_row, seq, at, event_signature, signature)
    VALUES (1, ?1, ?2, ?3, ?4);
    UPDATE deletions SET count = count + 1;
    PRAGMA incremental_vacuum";

async fn remove_through(db: &mut SqliteConnection, key: &PrivateKey, last: i64) -> Result<()> {
    let link =
        sqlx::query_as("SELECT seq, at, signature FROM audit_events WHERE seq = ?").bind(last);
    let link: Link = link.fetch_one(&mut *db).await?;
    sqlx::query(REMOVE)
        .bind(last)
        .bind(link.at)
        .bind(&link.signature)
        .bind(sign(key, &link).to_vec())
        .execute(db)
        .await?;
    Ok(())
}
