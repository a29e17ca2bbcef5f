//! Asking another node how it is. Its replies are numbers and fixed words, and nothing else is
//! accepted.

use std::{path::Path, time::Duration};

use odinn_core::{
    clock::Time,
    error::{Context, Error, Kind, Result},
    net::{CaFile, FetchRules, Private},
};
use reqwest::{
    Certificate, Url,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::RemoteContext;

pub const ROUTES: &str = "/odinn/node/v1/";
pub const PROTOCOL_HEADER: &str = "x-odinn-node-protocol";
pub const MAX_UPTIME_SECONDS: u64 = 315_576_000;
pub const MAX_TASKS: u64 = 1_000_000;
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 65_536;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Which {
    node_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Status {
    pub schema_version: u8,
    pub node_id: String,
    pub observed_at: Time,
    pub status: Condition,
    pub uptime_seconds: u64,
    pub active_tasks: u64,
    pub queued_tasks: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Diagnostics {
    pub schema_version: u8,
    pub node_id: String,
    pub observed_at: Time,
    pub status: Condition,
    pub checks: Vec<Check>,
}

/// A status is `ready` where diagnostics are `healthy`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Ready,
    Healthy,
    Degraded,
    Unavailable,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: Part,
    pub status: Verdict,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Runtime,
    Storage,
    Network,
    Clock,
    WorkQueue,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
    Unknown,
}

pub async fn status(context: RemoteContext, Which { node_id }: Which) -> Result<Status> {
    let is_valid = |reply: &Status| {
        reply.status != Condition::Healthy
            && reply.uptime_seconds <= MAX_UPTIME_SECONDS
            && reply.active_tasks.max(reply.queued_tasks) <= MAX_TASKS
    };
    ask(&context, &node_id, "status", is_valid).await
}

pub async fn diagnostics(context: RemoteContext, Which { node_id }: Which) -> Result<Diagnostics> {
    let is_valid = |Diagnostics { status, checks, .. }: &Diagnostics| {
        let repeats = |(index, check): (usize, &Check)| {
            checks[..index]
                .iter()
                .any(|earlier| earlier.name == check.name)
        };
        *status != Condition::Ready && !checks.is_empty() && !checks.iter().enumerate().any(repeats)
    };
    ask(&context, &node_id, "diagnostics", is_valid).await
}

async fn ask<T: DeserializeOwned>(
    context: &RemoteContext,
    node_id: &str,
    topic: &str,
    is_valid: fn(&T) -> bool,
) -> Result<T> {
    let world = &context.world;
    let nodes = &context.config().remote_node.nodes;
    let node = nodes
        .iter()
        .find(|node| node.node_id == node_id)
        .ok_or_else(|| {
            let known: Vec<_> = nodes.iter().map(|node| &*node.node_id).collect();
            Error::new(Kind::NotFound, "that node is not configured")
                .about(format_args!("there are {}", known.join(", ")))
        })?;
    let (service, turn) = world.next_turn_of(node_id);
    let headers = [
        (ACCEPT, "application/json"),
        (HeaderName::from_static(PROTOCOL_HEADER), "1"),
    ];
    let rules = FetchRules {
        private: Private::Address(node.addresses[turn % node.addresses.len()]),
        headers: HeaderMap::from_iter(
            headers.map(|(name, value)| (name, HeaderValue::from_static(value))),
        ),
        roots: authorities(node.ca_file.as_deref()).await?,
        max_bytes: MAX_BYTES,
        ..FetchRules::default()
    };
    let url = Url::parse(&format!("{}{ROUTES}{topic}", node.origin)).context("form the request")?;
    let mut reply = world
        .outbound
        .within(DEADLINE, service.get(context, url, &node.token_env, rules))
        .await?;
    let kind = reply
        .as_object_mut()
        .and_then(|fields| fields.shift_remove("type"));
    let has_exact_time = Time::deserialize(&reply["observedAt"])
        .is_ok_and(|time| json!(time) == reply["observedAt"]);
    let is_its_own = kind == Some(format!("node.{topic}").into())
        && reply["schemaVersion"] == 1
        && reply["nodeId"] == node_id;
    serde_json::from_value(reply)
        .ok()
        .filter(|reply| is_its_own && has_exact_time && is_valid(reply))
        .ok_or_else(|| {
            service
                .malformed()
                .hint("Check that its id is the one that the responder was given.")
        })
}

async fn authorities(file: Option<&Path>) -> Result<Option<Vec<Certificate>>> {
    let file = file.map(|path| CaFile::named_by("the node's caFile", path));
    tokio::task::spawn_blocking(|| file.map(|file| file.certificates()).transpose()).await?
}
