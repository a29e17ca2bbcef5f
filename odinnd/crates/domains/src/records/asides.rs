//! What is kept aside for a model: texts that were too long to show it, and pictures.
//!
//! Each is encrypted, and is deleted with its session, or else with its run. Its id is random, and
//! is told to that conversation alone.

use odinn_core::{
    error::{Error, Result},
    secrets::{self, PrivateKey},
};
use odinn_proto::replies::Picture;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

#[derive(Serialize, Deserialize)]
pub enum Aside {
    Text {
        text: String,
        is_private: bool,
        is_untrusted: bool,
    },
    Picture(Picture),
}

#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub lasting: &'a PrivateKey,
    /// It is gone with the process.
    pub fleeting: &'a PrivateKey,
}

#[derive(Clone)]
pub struct Owner {
    pub run_id: String,
    pub session_id: Option<String>,
    /// It may quote what can be erased where it came from, so it ends with any erasure, and with
    /// the process.
    pub is_fleeting: bool,
}

/// One that is ready to be stored.
pub struct SealedAside {
    pub id: String,
    owner: Owner,
    sealed: String,
}

impl Keys<'_> {
    fn key(&self, is_fleeting: bool) -> &PrivateKey {
        if is_fleeting {
            self.fleeting
        } else {
            self.lasting
        }
    }
}

impl Aside {
    pub fn seal(&self, keys: Keys<'_>, owner: Owner) -> SealedAside {
        // Short, as a model must copy it.
        let id = format!("a{}", hex::encode(secrets::random_bytes::<6>()));
        let sealed = keys.key(owner.is_fleeting).seal_value(&id, self);
        SealedAside { id, owner, sealed }
    }

    pub async fn load(db: &mut SqliteConnection, keys: Keys<'_>, id: &str) -> Result<Self> {
        let row: Option<(bool, String)> =
            sqlx::query_as("SELECT is_fleeting, sealed FROM asides WHERE id = ?")
                .bind(id)
                .fetch_optional(db)
                .await?;
        let opened = row
            .and_then(|(is_fleeting, sealed)| keys.key(is_fleeting).unseal_value(id, &sealed).ok());
        opened.ok_or_else(|| {
            Error::invalid("nothing is kept aside under that id")
                .hint("Get it again from where it came.")
        })
    }
}

impl SealedAside {
    /// Nothing is stored for a session that has been deleted meanwhile.
    pub async fn insert(self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "INSERT INTO asides (id, run_id, session_id, is_fleeting, sealed)
             SELECT ?1, ?2, ?3, ?4, ?5 WHERE ?3 IS NULL OR ?3 IN (SELECT id FROM sessions)",
        )
        .bind(self.id)
        .bind(self.owner.run_id)
        .bind(self.owner.session_id)
        .bind(self.owner.is_fleeting)
        .bind(self.sealed)
        .execute(db)
        .await?;
        Ok(())
    }
}

pub async fn delete_of_run(db: &mut SqliteConnection, run_id: &str) -> Result<()> {
    sqlx::query("DELETE FROM asides WHERE session_id IS NULL AND run_id = ?")
        .bind(run_id)
        .execute(db)
        .await?;
    Ok(())
}

/// For a run that has been given a session on its way.
pub async fn give_to_session(
    db: &mut SqliteConnection,
    run_id: &str,
    session_id: &str,
) -> Result<()> {
    sqlx::query("UPDATE asides SET session_id = ? WHERE session_id IS NULL AND run_id = ? AND NOT is_fleeting").bind(session_id).bind(run_id).execute(db).await?;
    Ok(())
}
