//! Signs events and appends them, with their indexes, to the database.

use std::{collections::BTreeMap, sync::Arc};

use sqlx::{SqliteConnection, SqlitePool};
use tokio::sync::watch;

use super::{
    event::{Event, LabelIds, Recorded},
    keys::{Keys, SigningKey},
};
use crate::{clock::Time, error::Result, json, store::Journal};

/// What the next event needs to know of the one before. The default precedes the first event.
#[derive(Clone, Default, sqlx::FromRow)]
pub struct Link {
    pub seq: i64,
    pub at: Time,
    pub signature: Vec<u8>,
}

pub fn sign(key: &SigningKey, previous_signature: &[u8], body: &[u8]) -> [u8; 32] {
    key.secret.sign("event", &[previous_signature, body])
}

pub async fn last_link(readers: &SqlitePool) -> Result<Link> {
    let last =
        sqlx::query_as("SELECT seq, at, signature FROM audit_events ORDER BY seq DESC LIMIT 1");
    Ok(last.fetch_optional(readers).await?.unwrap_or_default())
}

pub struct Chain {
    keys: Arc<Keys>,
    committed: watch::Sender<Link>,
    label_ids: LabelIds,
}

impl Chain {
    pub fn new(keys: Arc<Keys>, committed: watch::Sender<Link>) -> Self {
        Self {
            keys,
            committed,
            label_ids: LabelIds::default(),
        }
    }
}

/// Each statement costs a trip to SQLite's thread, so a whole group goes in one, as JSON arrays.
/// Signatures and bodies lie side by side in the blob `$1`, which spares escaping them.
/// The savepoint begins a transaction where none is open.
const APPEND_AND_COMMIT: &str = "
    SAVEPOINT journal;

    INSERT INTO audit_events (seq, at, label, run_id, signature, body)
    SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, substr($1, value ->> 4, 32),
        CAST(substr($1, (value ->> 4) + 32, value ->> 5) AS TEXT)
    FROM jsonb_each($2);

    INSERT INTO audit_labels (id, type, tool, actor, outcome, events, tokens)
    SELECT key, value ->> '$[0][0]', value ->> '$[0][1]', value ->> '$[0][2]', value ->> '$[0][3]',
    value ->> 1, value ->> 2
    FROM jsonb_each($3) WHERE true
    ON CONFLICT (id) DO UPDATE SET events = events + excluded.events,
    tokens = tokens + excluded.tokens;

    INSERT INTO runs (id, first_seq, last_seq, status, events, label)
    SELECT key, value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4 FROM jsonb_each($4)
    WHERE true
    ON CONFLICT (id) DO UPDATE
    SET last_seq = excluded.last_seq, status = excluded.status, label = excluded.label,
    events = events + excluded.events;

    COMMIT";

impl Journal for Chain {
    type Entry = Event;

    async fn commit(
        &mut self,
        connection: &mut SqliteConnection,
        mut events: Vec<Event>,
    ) -> Result<()> {
        if events.is_empty() {
            sqlx::query("SAVEPOINT journal; COMMIT")
                .execute(connection)
                .await?;
            // It may still have queued a message that a channel must send.
            self.committed.send_modify(|_| {});
            return Ok(());
        }
        let ring = self.keys.ring();
        let mut link = self.committed.borrow().clone();

        // Runs overlap but commit whole, so an event may be older than the one before it. Times are
        // moved up to keep the log in order, though never past now: the clock may have been set
        // back.
        let now = Time::now();
        for event in &mut events {
            event.at = event.at.max(link.at.min(now));
            link.at = event.at;
        }

        let recorded: Vec<Recorded> = events
            .iter()
            .zip(link.seq + 1..)
            .map(|(event, seq)| event.recorded(seq, &ring.current().id))
            .collect();
        let mut rows = Vec::new();
        let mut signed_bodies = Vec::new();
        let mut labels = BTreeMap::new();
        let mut runs = BTreeMap::new();
        for event in &recorded {
            let body = json::to_string(event);
            link.seq = event.seq;
            link.signature = sign(ring.current(), &link.signature, body.as_bytes()).to_vec();

            let label_id = self.label_ids.of(event.label());
            let (_, count, tokens) = labels.entry(label_id).or_insert((event.label(), 0, 0));
            *count += 1;
            *tokens += event.tokens();
            if let Some(run_id) = event.run() {
                let (_first, last, status, count, label) =
                    runs.entry(run_id).or_insert((event.seq, 0, None, 0, 0));
                *last = event.seq;
                *status = event.run_status;
                *count += 1;
                *label = label_id;
            }
            rows.push((
                event.seq,
                event.at.0,
                label_id,
                event.run(),
                signed_bodies.len() + 1,
                body.len(),
            ));
            signed_bodies.extend_from_slice(&link.signature);
            signed_bodies.extend_from_slice(body.as_bytes());
        }

        sqlx::query(APPEND_AND_COMMIT)
            .bind(signed_bodies)
            .bind(json::to_string(&rows))
            .bind(json::to_string(&labels))
            .bind(json::to_string(&runs))
            .execute(connection)
            .await?;
        self.committed.send_replace(link);
        Ok(())
    }
}
