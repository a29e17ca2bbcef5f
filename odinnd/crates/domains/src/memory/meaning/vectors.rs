//! Vectors at a byte a dimension, and comparing a query with all of them.
//!
//! 100,000 take 38 MB and a few milliseconds to scan, so there is no index to build or to erase from.

use std::sync::Arc;

use futures_util::TryStreamExt;
use odinn_core::{error::Result, store::decode};
use odinn_encoder::DIMENSIONS;
use rayon::prelude::*;
use sqlx::SqlitePool;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

pub type Vector = [i8; DIMENSIONS];

/// Only the direction counts, so the largest component is scaled to fill a byte.
pub fn quantise(components: &[f32]) -> Vector {
    let largest = components
        .iter()
        .fold(f32::MIN_POSITIVE, |largest, component| {
            largest.max(component.abs())
        });
    std::array::from_fn(|index| {
        components
            .get(index)
            .map_or(0, |component| (component / largest * 127.0).round() as i8)
    })
}

/// One side is widened beforehand, and the sum goes in blocks, since that is what compiles to SIMD.
fn dot(a: &[i16; DIMENSIONS], b: &Vector) -> f32 {
    let block = |(a, b): (&[i16; 32], &[i8; 32])| {
        a.iter()
            .zip(b)
            .map(|(&a, &b)| i32::from(a) * i32::from(b))
            .sum::<i32>()
    };
    a.as_chunks()
        .0
        .iter()
        .zip(b.as_chunks().0)
        .map(block)
        .sum::<i32>() as f32
}

fn norm(vector: &Vector) -> f32 {
    dot(&vector.map(i16::from), vector).sqrt()
}

struct Entry {
    seq: u32,
    norm: f32,
    vector: Vector,
}

/// A copy of `memory_vectors`, in order.
#[derive(Default)]
pub struct Vectors {
    entries: Vec<Entry>,
    /// How many rows had ever been deleted when it was last read.
    deletions: i64,
}

impl Vectors {
    async fn refresh(&mut self, readers: &SqlitePool) -> Result<()> {
        let mut snapshot = readers.begin().await?;
        let deletions = sqlx::query_scalar("SELECT count FROM deletions")
            .fetch_one(&mut *snapshot)
            .await?;
        if deletions != self.deletions {
            let kept = sqlx::query_scalar("SELECT json_group_array(seq) FROM memories")
                .fetch_one(&mut *snapshot)
                .await?;
            let mut kept: Vec<u32> = decode(kept)?;
            kept.sort_unstable();
            self.entries
                .retain(|entry| kept.binary_search(&entry.seq).is_ok());
            self.deletions = deletions;
        }
        let newer = sqlx::query_as::<_, (u32, Vec<u8>)>(
            "SELECT seq, vector FROM memory_vectors WHERE seq > ? ORDER BY seq",
        );
        let mut newer = newer
            .bind(self.entries.last().map_or(0, |last| last.seq))
            .fetch(&mut *snapshot);
        while let Some((seq, bytes)) = newer.try_next().await? {
            let vector = from_bytes(&bytes);
            self.entries.push(Entry {
                seq,
                norm: norm(&vector),
                vector,
            });
        }
        Ok(())
    }
}

pub struct Probe {
    query: Vector,
    /// See [`Model::related`](super::Model::related).
    pub related: f32,
    vectors: OwnedRwLockReadGuard<Vectors>,
}

impl Probe {
    pub async fn new(
        query: Vector,
        related: f32,
        vectors: Arc<RwLock<Vectors>>,
        readers: &SqlitePool,
    ) -> Result<Self> {
        let mut vectors = vectors.write_owned().await;
        vectors.refresh(readers).await?;
        Ok(Self {
            query,
            related,
            vectors: vectors.downgrade(),
        })
    }

    /// The cosine similarity of each memory that `place_of` gives a place.
    pub fn similarities(
        &self,
        place_of: impl Fn(usize) -> Option<usize> + Sync,
    ) -> Vec<(usize, f32)> {
        let query = self.query.map(i16::from);
        let norm = norm(&self.query);
        let compare = |entry: &Entry| {
            Some((
                place_of(entry.seq as usize)?,
                dot(&query, &entry.vector) / (norm * entry.norm).max(1.0),
            ))
        };
        self.vectors
            .entries
            .par_iter()
            .filter_map(compare)
            .collect()
    }
}

/// The messages that are at least so similar, each with its similarity, best first.
pub async fn similar_messages(
    readers: &SqlitePool,
    query: &Vector,
    least: f32,
) -> Result<Vec<(i64, f32)>> {
    let wide = query.map(i16::from);
    let query_norm = norm(query);
    let mut rows = sqlx::query_as::<_, (i64, Vec<u8>)>("SELECT seq, vector FROM message_vectors")
        .fetch(readers);
    let mut similar = Vec::new();
    while let Some((seq, bytes)) = rows.try_next().await? {
        let vector = from_bytes(&bytes);
        let similarity = dot(&wide, &vector) / (query_norm * norm(&vector)).max(1.0);
        similar.extend((similarity >= least).then_some((seq, similarity)));
    }
    similar.sort_by(|one, other| other.1.total_cmp(&one.1));
    Ok(similar)
}

fn from_bytes(bytes: &[u8]) -> Vector {
    std::array::from_fn(|index| bytes.get(index).map_or(0, |byte| byte.cast_signed()))
}
