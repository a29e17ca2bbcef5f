//! Checks the chain, the head, and every index that queries answer from.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;
use sqlx::FromRow;

use super::{
    Audit,
    chain::{self, Link},
    event::{Label, LabelIds, Recorded},
    keys::Keyring,
    prune,
    rows::{Row, Stretch},
};
use crate::{
    clock::Time,
    error::{Error, Result},
    json,
};

const MAX_FAILURES: usize = 100;

/// How far back the quick check looks.
const RECENT_EVENTS: i64 = 256;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub valid: bool,
    events: i64,
    unsigned: i64,
    /// The first 100, in the order of the chain.
    failures: Vec<Failure>,
    current_key_id: String,
    retired_key_ids: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Failure {
    /// Null when the fault lies with no one event.
    seq: Option<i64>,
    run_id: Option<String>,
    reason: String,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub valid: bool,
    pub events: i64,
    pub unsigned: i64,
}

impl Health {
    pub fn totals(&self) -> Totals {
        Totals {
            valid: self.valid,
            events: self.events,
            unsigned: self.unsigned,
        }
    }
}

impl Verification {
    pub fn totals(&self) -> Totals {
        Totals {
            valid: self.valid,
            events: self.events,
            unsigned: self.unsigned,
        }
    }
}

impl Failure {
    fn general(reason: impl Into<String>) -> Self {
        Self {
            seq: None,
            run_id: None,
            reason: reason.into(),
        }
    }
}

/// What can be said without reading the whole chain.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditHealth")]
pub struct Health {
    /// The head and the recent events hold, and so did the last full verification.
    pub valid: bool,
    events: i64,
    unsigned: i64,
    failure_count: usize,
    last_full_verification: Option<LastVerification>,
    #[serde(skip)]
    pub head_mismatch: Option<String>,
}

#[derive(Serialize, JsonSchema, FromRow)]
struct LastVerification {
    at: Time,
    valid: bool,
}

/// The events and the tokens of each label.
type LabelTotals = HashMap<i64, (i64, i64)>;

/// Follows the chain from one link onwards.
struct Checker {
    ring: Arc<Keyring>,
    allow_unsigned: bool,
    previous: Link,
    newest_key: usize,
    events: i64,
    unsigned: i64,
    totals_by_label: LabelTotals,
    label_ids: LabelIds,
    failures: Vec<Failure>,
}

impl Checker {
    fn after(previous: Link, ring: Arc<Keyring>, allow_unsigned: bool) -> Self {
        let (totals_by_label, label_ids, failures) = Default::default();
        Self {
            ring,
            allow_unsigned,
            previous,
            newest_key: 0,
            events: 0,
            unsigned: 0,
            totals_by_label,
            label_ids,
            failures,
        }
    }

    fn check_all(mut self, stretch: &Stretch) -> Self {
        let expected = self.events + stretch.count;
        let unreadable = stretch
            .rows()
            .map(|row| row.map(|row| self.check(row)))
            .filter(Option::is_none)
            .count();
        if (unreadable > 0 || self.events != expected) && self.failures.len() < MAX_FAILURES {
            self.failures.push(Failure::general(format!(
                "a row at or before event {} is not an event",
                stretch.last
            )));
        }
        self
    }

    fn check(&mut self, row: Row<'_>) {
        self.events += 1;
        self.unsigned += i64::from(row.signature.is_empty());
        self.totals_by_label.entry(row.label).or_default().0 += 1;
        if let Err(fault) = self.find_fault(&row)
            && self.failures.len() < MAX_FAILURES
        {
            let reason = format!("event {} {fault}", row.seq);
            self.failures.push(Failure {
                seq: Some(row.seq),
                run_id: row.run_id.map(Into::into),
                reason,
            });
        }
        self.previous = Link {
            seq: row.seq,
            at: row.at,
            signature: row.signature,
        };
    }

    fn find_fault(&mut self, row: &Row<'_>) -> Result<(), &'static str> {
        if row.seq != self.previous.seq + 1 {
            return Err("follows a gap: events were removed");
        }
        // Checking the whole for UTF-8 is faster than checking each of its strings.
        let event: Recorded = str::from_utf8(row.body)
            .ok()
            .and_then(|body| serde_json::from_str(body).ok())
            .ok_or("is not a readable event")?;
        if let tokens @ 1.. = event.tokens() {
            self.totals_by_label.entry(row.label).or_default().1 += tokens;
        }
        if row.signature.is_empty() {
            return if self.allow_unsigned {
                Ok(())
            } else {
                Err("has no signature")
            };
        }
        let (age, key) = self
            .ring
            .find(&event.key_id)
            .ok_or("names a key that this audit does not have")?;
        if chain::sign(key, &self.previous.signature, row.body) != *row.signature {
            return Err("does not match its signature: it was altered or moved");
        }
        if age < self.newest_key {
            return Err("was signed by a key that had been retired");
        }
        self.newest_key = age;
        let indexed = (row.seq, row.at, row.label, row.run_id);
        if indexed
            != (
                event.seq,
                event.at,
                self.label_ids.of(event.label()),
                event.run(),
            )
        {
            return Err("is indexed as something that it is not");
        }
        Ok(())
    }
}

/// A run whose row differs from what its events say, or that has only one of the two.
///
/// The status is found by text, which is far cheaper than parsing. Only strings come before it in
/// an event, and their quotes are escaped.
const MISINDEXED_RUN: &str = r#"
    SELECT id FROM runs LEFT JOIN audit_events last ON last.seq = last_seq
    WHERE (first_seq, last_seq, events) IS NOT (SELECT min(seq), max(seq), count(*)
    FROM audit_events WHERE run_id = id)
       OR substr(body, instr(body, '"runStatus":"') + 13, length(status) + 1) IS NOT status || '"' OR runs.label IS NOT last.label
    UNION ALL
    SELECT run_id FROM audit_events
    WHERE (SELECT total(events) FROM runs) != (SELECT count(run_id) FROM audit_events)
      AND run_id IS NOT NULL AND run_id NOT IN (SELECT id FROM runs)
    UNION ALL
    SELECT '' FROM (
        SELECT last_seq >> 14 AS stretch, label, status, 1 AS count FROM runs
        UNION ALL SELECT stretch, label, status, -count FROM run_counts
    ) GROUP BY stretch, label, status HAVING sum(count) != 0
    LIMIT 1"#;

impl Audit {
    /// Reads every event. Events that arrive meanwhile are left for the next time.
    pub async fn verify(&self, allow_unsigned: bool) -> Result<Verification> {
        let _steady = self.pruning.read().await;
        self.verify_steady(allow_unsigned).await
    }

    /// The event that the stored ones follow, and the last of them. Fails unless they verify.
    pub(super) async fn verified_span(&self) -> Result<(i64, i64)> {
        let Verification { valid, events, .. } = self.verify_steady(false).await?;
        if !valid {
            return Err(Error::conflict("the audit is not valid").hint("Run `odinn audit verify`."));
        }
        let start = self.anchor().await?.seq;
        Ok((start, start + events))
    }

    async fn anchor(&self) -> Result<Link> {
        prune::anchor(&self.readers, &self.private_key()).await
    }

    async fn verify_steady(&self, allow_unsigned: bool) -> Result<Verification> {
        let anchor = self.anchor().await?;
        let committed = self.tip.borrow().seq;
        let (end, labels) = self.labels_at_one_moment().await?;
        // From the very start, so that a row put in before the first event is seen too.
        let misindexed_run =
            sqlx::query_scalar::<_, String>(MISINDEXED_RUN).fetch_optional(&self.readers);
        let (checker, misindexed_run) = tokio::join!(
            self.check_chain(anchor, i64::MIN, end, allow_unsigned),
            misindexed_run
        );
        let Checker {
            ring,
            events,
            unsigned,
            totals_by_label,
            mut failures,
            ..
        } = checker?;

        if end < committed {
            failures.push(Failure::general(format!(
                "the events after event {end} were removed"
            )));
        }
        failures.extend(
            self.head
                .mismatch(&self.readers)
                .await?
                .map(Failure::general),
        );
        // A broken chain upsets the indexes too, and that would only hide the cause.
        if failures.is_empty() {
            if let Some(run_id) = misindexed_run? {
                let reason = "the list of runs differs from this run's signed events".into();
                failures.push(Failure {
                    seq: None,
                    run_id: Some(run_id).filter(|id| !id.is_empty()),
                    reason,
                });
            }
            if labels != Some(totals_by_label) {
                failures.push(Failure::general(
                    "the totals that queries show differ from the signed events",
                ));
            }
        }
        let valid = failures.is_empty();
        if !allow_unsigned {
            self.remember_verification(valid).await;
        }
        let current_key_id = ring.current().id.clone();
        let retired_key_ids = ring.retired_ids();
        Ok(Verification {
            valid,
            events,
            unsigned,
            failures,
            current_key_id,
            retired_key_ids,
        })
    }

    pub async fn health(&self) -> Result<Health> {
        let _steady = self.pruning.read().await;
        let end = self.tip.borrow().seq;
        let start = self.link_before(end - RECENT_EVENTS).await?;
        let recent = self
            .check_chain(start.clone(), start.seq, end, false)
            .await?;
        let head_mismatch = self.head.mismatch(&self.readers).await?;
        let last =
            sqlx::query_as::<_, LastVerification>("SELECT at, valid FROM audit_last_verification");
        let last = last.fetch_optional(&self.readers).await?;
        let failure_count = recent.failures.len()
            + usize::from(head_mismatch.is_some() || recent.previous.seq < end);
        Ok(Health {
            valid: failure_count == 0 && last.as_ref().is_none_or(|last| last.valid),
            events: end - self.anchor().await?.seq,
            unsigned: recent.unsigned,
            failure_count,
            last_full_verification: last,
            head_mismatch,
        })
    }

    /// Whether each event of a run follows its predecessor in the chain, and none of them is gone.
    pub async fn verify_run(&self, id: &str) -> Result<bool> {
        let _steady = self.pruning.read().await;
        let stored = sqlx::query_as(
            "SELECT seq, (SELECT events FROM runs WHERE id = ?1) FROM audit_events
             WHERE run_id = ?1 ORDER BY seq",
        );
        let stored: Vec<(i64, Option<u64>)> = stored.bind(id).fetch_all(&self.readers).await?;
        for &(seq, expected) in &stored {
            let checked = self
                .check_chain(self.link_before(seq).await?, seq - 1, seq, false)
                .await?;
            if !checked.failures.is_empty() || expected != Some(stored.len() as u64) {
                return Ok(false);
            }
        }
        Ok(!stored.is_empty())
    }

    async fn link_before(&self, seq: i64) -> Result<Link> {
        let link = sqlx::query_as(
            "SELECT seq, at, signature FROM audit_events WHERE seq < ? ORDER BY seq DESC LIMIT 1",
        );
        match link.bind(seq).fetch_optional(&self.readers).await? {
            Some(link) => Ok(link),
            None => self.anchor().await,
        }
    }

    /// Checks the rows after `after` as following `previous`. One stretch is read while another is
    /// checked.
    async fn check_chain(
        &self,
        previous: Link,
        after: i64,
        end: i64,
        allow_unsigned: bool,
    ) -> Result<Checker> {
        let mut checker = Checker::after(previous, self.keys.ring(), allow_unsigned);
        let mut next = Stretch::read(&self.readers, after, end).await?;
        while let Some(stretch) = next {
            let after = stretch.last;
            let checking = tokio::task::spawn_blocking(move || checker.check_all(&stretch));
            next = Stretch::read(&self.readers, after, end).await?;
            checker = checking.await?;
        }
        Ok(checker)
    }

    /// The last event, and the stored totals up to it: `None` if a label is not what its id says.
    async fn labels_at_one_moment(&self) -> Result<(i64, Option<LabelTotals>)> {
        let mut snapshot = self.readers.begin().await?;
        let end = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM audit_events")
            .fetch_one(&mut *snapshot)
            .await?;
        let labels = sqlx::query_as::<_, (i64, i64, i64, String, Option<String>, String, String)>(
            "SELECT id, events, tokens, type, tool, actor, outcome FROM audit_labels",
        );
        let labels = labels.fetch_all(&mut *snapshot).await?;
        let totals = labels
            .into_iter()
            .map(|(id, events, tokens, kind, tool, actor, outcome)| {
                (Label::id_of(&json::to_string(&(kind, tool, actor, outcome))) == id)
                    .then_some((id, (events, tokens)))
            });
        Ok((end, totals.collect()))
    }

    /// A full disk must not keep the verdict from the caller, so a failure is only logged.
    async fn remember_verification(&self, valid: bool) {
        let remembered = self.change(move |connection| {
            Box::pin(async move {
                sqlx::query(
                    "REPLACE INTO audit_last_verification (only_row, at, valid)
                 VALUES (1, ?, ?)",
                )
                .bind(Time::now())
                .bind(valid)
                .execute(connection)
                .await?;
                Ok(())
            })
        });
        if let Err(error) = remembered.await {
            tracing::warn!("the verification's time was not stored: {error}");
        }
    }
}
