//! Servers in the database, each with the definitions that the operator has accepted.

use std::collections::BTreeMap;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection, types::Json};

use super::{definition::Definition, launch::Launch};

#[derive(Clone, Serialize, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub name: String,
    #[serde(flatten)]
    #[sqlx(json)]
    pub launch: Launch,
    #[sqlx(json)]
    pub tools: BTreeMap<String, Acceptance>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[sqlx(json)]
    pub prompts: Vec<Prompt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[sqlx(json)]
    pub sign_in: Option<SignIn>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Acceptance {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Definition>,
    /// What the server says now, where that differs. Until the operator accepts it, the tool cannot
    /// be called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Definition>,
    /// The owner has said that it only reads, and may run unasked.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub allowed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    #[serde(default)]
    pub required: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SignIn {
    pub status: Status,
    /// What the server last asked for.
    pub challenge: String,
    pub client_id: String,
    pub token_endpoint: String,
    pub scopes: Vec<String>,
    /// Of the access token.
    pub expires_at: Option<Time>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "SignInStatus")]
pub enum Status {
    /// There has been none, or the server wants a wider one.
    #[default]
    Needed,
    Active,
    Expired,
}

impl Acceptance {
    pub fn hold(&mut self, changed: Definition) {
        self.held = Some(changed);
        self.allowed = false;
    }
}

impl Server {
    pub fn new(name: String, launch: Launch) -> Self {
        Self {
            name,
            launch,
            tools: BTreeMap::new(),
            prompts: Vec::new(),
            sign_in: None,
        }
    }

    /// Holds what is new or changed, and drops what is gone.
    pub fn compare(&mut self, listed: Vec<(String, Definition)>) {
        let mut before = std::mem::take(&mut self.tools);
        for (name, definition) in listed {
            let mut tool = before.remove(&name).unwrap_or_default();
            let is_same = tool
                .accepted
                .as_ref()
                .is_some_and(|accepted| accepted.covers(&definition));
            // Odinn has written those for resources itself.
            if is_same || definition.is_for_resources {
                tool = Acceptance {
                    accepted: Some(definition),
                    held: None,
                    allowed: tool.allowed && is_same,
                };
            } else {
                tool.hold(definition);
            }
            self.tools.insert(name, tool);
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

    pub fn held(&self) -> Vec<String> {
        self.tools_that(|tool| tool.held.is_some())
    }

    /// Those that say of themselves that they only read.
    pub fn reads(&self) -> Vec<String> {
        self.tools_that(|tool| {
            tool.held.is_none()
                && tool
                    .accepted
                    .as_ref()
                    .is_some_and(Definition::claims_to_read)
        })
    }

    pub fn tools_that(&self, is_wanted: impl Fn(&Acceptance) -> bool) -> Vec<String> {
        let wanted = self.tools.iter().filter(|(_, tool)| is_wanted(tool));
        wanted.map(|(name, _)| name.clone()).collect()
    }

    pub async fn save(&self, db: &mut SqliteConnection) -> Result<()> {
        let save = sqlx::query(
            "REPLACE INTO mcp_servers (name, launch, tools, prompts, sign_in) VALUES (?, ?, ?, ?, ?)",
        )
        .bind(&self.name);
        Ok(save
            .bind(Json(&self.launch))
            .bind(Json(&self.tools))
            .bind(Json(&self.prompts))
            .bind(Json(&self.sign_in))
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

pub async fn names(db: &mut SqliteConnection) -> Result<Vec<String>> {
    Ok(
        sqlx::query_scalar("SELECT name FROM mcp_servers ORDER BY name")
            .fetch_all(db)
            .await?,
    )
}

pub async fn get(db: &mut SqliteConnection, name: &str) -> Result<Server> {
    let server = sqlx::query_as("SELECT * FROM mcp_servers WHERE name = ?")
        .bind(name)
        .fetch_optional(db)
        .await?;
    server.ok_or_else(|| Error::not_found("MCP server", name).hint("`odinn mcp list` lists them."))
}
