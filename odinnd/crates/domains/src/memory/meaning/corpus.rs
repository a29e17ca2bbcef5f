//! The texts that get vectors. They get them in order, so those past the last vector are the backlog.

use odinn_core::{audit::Audit, error::Result};
use sqlx::SqlitePool;

use super::{models::Model, vectors::Vector};

pub struct Corpus {
    /// The numbers and texts of the next so many.
    next: &'static str,
    /// How many have no vector, counting no further than a limit.
    backlog: &'static str,
    /// One that was deleted while it was being embedded gets no vector.
    store: &'static str,
}

macro_rules! corpus {
    (text: $text:literal, waiting: $waiting:literal, store: $store:literal) => {
        Corpus {
            next: concat!(
                "SELECT seq, ",
                $text,
                " FROM ",
                $waiting,
                " ORDER BY seq LIMIT ?"
            ),
            backlog: concat!(
                "SELECT count(*) FROM (SELECT 1 FROM ",
                $waiting,
                " LIMIT ?)"
            ),
            store: $store,
        }
    };
}

pub static MEMORIES: Corpus = corpus!(
    text: "body ->> 'text'",
    waiting: "memories WHERE seq > (SELECT coalesce(max(seq), 0) FROM memory_vectors)",
    store: "REPLACE INTO memory_vectors SELECT seq, ?1 FROM memories WHERE seq = ?2"
);

/// The latest 20,000, since a search reads all of their vectors from the disk.
pub static MESSAGES: Corpus = corpus!(
    text: "content",
    waiting: "messages WHERE role IN ('user', 'assistant') AND seq > max(
        (SELECT coalesce(max(seq), 0) FROM message_vectors), (SELECT max(seq) - 20000 FROM messages))",
    store: "REPLACE INTO message_vectors SELECT seq, ?1 FROM messages WHERE seq = ?2;
        DELETE FROM message_vectors WHERE seq <= ?2 - 20000"
);

impl Corpus {
    pub async fn next(&self, readers: &SqlitePool, count: u32) -> Result<Vec<(i64, String)>> {
        Ok(sqlx::query_as(self.next)
            .bind(count)
            .fetch_all(readers)
            .await?)
    }

    pub async fn backlog(&self, readers: &SqlitePool, limit: i64) -> Result<i64> {
        Ok(sqlx::query_scalar(self.backlog)
            .bind(limit)
            .fetch_one(readers)
            .await?)
    }

    pub async fn store(&'static self, audit: &Audit, embedded: Vec<(i64, Vector)>) -> Result<()> {
        let storing = audit.change(move |db| {
            Box::pin(async move {
                for (seq, vector) in embedded {
                    let bytes = vector.map(i8::cast_unsigned);
                    sqlx::query(self.store)
                        .bind(bytes.as_slice())
                        .bind(seq)
                        .execute(&mut *db)
                        .await?;
                }
                Ok(())
            })
        });
        storing.await
    }
}

/// Whether `model` is the one that made the stored vectors.
pub async fn is_embedded_by(readers: &SqlitePool, model: &Model) -> Result<bool> {
    let is_same = sqlx::query_scalar("SELECT name = ? FROM embedding_model");
    Ok(is_same.bind(model.name).fetch_one(readers).await?)
}

/// Two models' vectors cannot be compared.
pub async fn start_over(audit: &Audit, model: &'static Model) -> Result<()> {
    let clearing = audit.change(move |db| {
        Box::pin(async move {
            let sql = "DELETE FROM memory_vectors; DELETE FROM message_vectors; UPDATE embedding_model SET name = ?";
            sqlx::query(sql).bind(model.name).execute(db).await?;
            Ok(())
        })
    });
    clearing.await
}
