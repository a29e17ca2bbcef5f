//! The memories that a ranking chooses from.

use std::sync::{Mutex, PoisonError};

use odinn_core::{clock::Time, error::Result, json, store::decode};
use sqlx::SqlitePool;

use super::filter::Filter;

/// Listing fewer than this takes no time worth saving.
const WORTH_KEEPING: usize = 5000;

/// Keeps the last large pool, since listing it afresh would take longer than the search itself.
#[derive(Default)]
pub struct Pools(Mutex<Option<Kept>>);

/// It holds good until a memory is deleted, but for those stored since.
#[derive(Clone, Default)]
struct Kept {
    filter: String,
    deletions: i64,
    /// The newest memory that was considered.
    through: u32,
    /// With those that have expired.
    seqs: Vec<u32>,
}

impl Pools {
    /// The active memories that pass `filter`, oldest first.
    pub async fn get(&self, readers: &SqlitePool, filter: &Filter) -> Result<Vec<u32>> {
        let now = sqlx::query_as(
            "SELECT (SELECT count FROM deletions), (SELECT coalesce(max(seq), 0)
             FROM memories), json_group_array(seq)
             FROM memories WHERE expires_at <= ?",
        );
        let (deletions, newest, expired): (i64, u32, String) =
            now.bind(Time::now()).fetch_one(readers).await?;
        let key = json::to_string(filter);
        let kept = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let kept = kept.filter(|kept| kept.filter == key && kept.deletions == deletions);
        let mut pool = kept.unwrap_or(Kept {
            filter: key,
            deletions,
            ..Kept::default()
        });
        if pool.through < newest {
            let mut sql = filter.select_with_expired("json_group_array(seq)");
            // The `+` leaves the first listing to the filter's own index.
            sql.push(if pool.through == 0 {
                " AND +seq > "
            } else {
                " AND seq > "
            })
            .push_bind(pool.through);
            sql.push(" AND +seq <= ").push_bind(newest);
            let mut newer: Vec<u32> = decode(sql.build_query_scalar().fetch_one(readers).await?)?;
            newer.sort_unstable();
            pool.seqs.append(&mut newer);
            pool.through = newest;
            if pool.seqs.len() >= WORTH_KEEPING {
                *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(pool.clone());
            }
        }
        let mut expired: Vec<u32> = decode(expired)?;
        expired.sort_unstable();
        pool.seqs.retain(|seq| expired.binary_search(seq).is_err());
        Ok(pool.seqs)
    }
}
