//! Servers in the database, each with the definitions that the operator has accepted.

use std::collections::BTreeMap;

use odinn_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection, types::Json};

use super::{connection::Definition, launch::Launch};

#[derive(Clone, Serialize, FromRow)]
pub struct Server {
    pub name: String,
    #[serde(flatten)]
    #[sqlx(json)]
    pub launch: Launch,
    #[sqlx(json)]
    pub tools: BTreeMap<String, Acceptance>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Definition>,
    /// What the server says now, where that differs. Until the operator accepts it, the tool cannot
    /// be called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Definition>,
}

impl Server {
    /// Holds what is new or changed, and drops what is gone.
    pub fn compare(&mut self, listed: Vec<(String, Definition)>) {
        let mut before = std::mem::take(&mut self.tools);
        for (name, definition) in listed {
            let accepted = before
                .remove(&name)
                .and_then(|acceptance| acceptance.accepted);
            let held = Some(definition).filter(|now| accepted.as_ref() != Some(now));
            self.tools.insert(name, Acceptance { accepted, held });
        }
    }

    /// Those that are held, or only the one named.
    pub fn accept(&mut self, only: Option<&str>) {
        for (_, acceptance) in self
            .tools
            .iter_mut()
            .filter(|(name, _)| only.is_none_or(|only| only == *name))
        {
            acceptance.accepted = acceptance.held.take().or(acceptance.accepted.take());
        }
    }

    pub fn held(&self) -> Vec<&String> {
        self.tools
            .iter()
            .filter(|(_, acceptance)| acceptance.held.is_some())
            .map(|(name, _)| name)
            .collect()
    }

    pub async fn save(&self, db: &mut SqliteConnection) -> Result<()> {
        let save = sqlx::query(
            "REPLACE INTO mcp_servers (name, launch, tools)
         VALUES (?, ?, ?)",
        )
        .bind(&self.name);
        Ok(save
            .bind(Json(&self.launch))
            .bind(Json(&self.tools))
            .execute(db)
            .await
            .map(drop)?)
    }
}

pub async fn all(db: &mut SqliteConnection) -> Result<Vec<Server>> {
    Ok(sqlx::query_as("SELECT * FROM mcp_servers ORDER BY name")
        .fetch_all(db)
        .await?)
}

pub async fn get(db: &mut SqliteConnection, name: &str) -> Result<Server> {
    let server = sqlx::query_as("SELECT * FROM mcp_servers WHERE name = ?")
        .bind(name)
        .fetch_optional(db)
        .await?;
    server.ok_or_else(|| Error::not_found("MCP server", name).hint("`odinn mcp list` lists them."))
}
