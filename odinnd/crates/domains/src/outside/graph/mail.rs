use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Bounded,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Account, FromGraph, Id, Owned, PROVIDER, READY, Ready, address, addresses, body_text};
use crate::outside::{
    RemoteContext,
    remote::{INEFFICIENT_FILTER, text_of, time_of},
};

const SUMMARY_FIELDS: &str =
    "id,conversationId,subject,from,receivedDateTime,bodyPreview,hasAttachments";
const MESSAGE_FIELDS: &str = "id,conversationId,subject,from,receivedDateTime,bodyPreview,hasAttachments,toRecipients,ccRecipients,body";
/// Few enough whole messages for one reply, and enough for five pages to hold the most that can be
/// asked for.
const THREAD_PAGE: usize = 20;
const MAX_QUERY_BYTES: usize = 2048;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoInput {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Search {
    account_id: Option<String>,
    /// Words, or terms such as from:ada and subject:budget.
    query: String,
    #[serde(default)]
    limit: Bounded<1, 100, 20>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Read {
    account_id: Option<String>,
    message_id: Id,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadThread {
    account_id: Option<String>,
    thread_id: Id,
    #[serde(default)]
    limit: Bounded<1, 100, 50>,
}

#[derive(Serialize, JsonSchema)]
pub struct Accounts {
    health: Ready,
    accounts: Vec<Owned<Mailbox>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Mailbox {
    address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
    provider: &'static str,
    status: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Summary {
    message_id: Id,
    thread_id: String,
    subject: String,
    from: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    received_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
    has_attachments: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    #[serde(flatten)]
    summary: Summary,
    to: Vec<String>,
    cc: Vec<String>,
    body_text: String,
    /// Always empty.
    attachments: [(); 0],
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    messages: Vec<Summary>,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    thread_id: Id,
    /// Oldest first.
    messages: Vec<Owned<Message>>,
    truncated: bool,
}

fn summary(item: &Value) -> Option<Summary> {
    Some(Summary {
        message_id: Id::of(&item["id"])?,
        thread_id: Id::of(&item["conversationId"])
            .map(|id| id.0)
            .unwrap_or_default(),
        subject: text_of(&item["subject"], 8192).unwrap_or_default(),
        from: address(&item["from"]).unwrap_or_default(),
        received_at: time_of(&item["receivedDateTime"]),
        snippet: text_of(&item["bodyPreview"], 8192),
        has_attachments: item["hasAttachments"] == true,
    })
}

fn message(item: &Value) -> Option<Message> {
    let to = addresses(&item["toRecipients"], 64);
    let cc = addresses(&item["ccRecipients"], 64);
    Some(Message {
        summary: summary(item)?,
        to,
        cc,
        body_text: body_text(item),
        attachments: [],
    })
}

pub async fn accounts(context: RemoteContext, NoInput {}: NoInput) -> Result<FromGraph<Accounts>> {
    let mailbox = |user: &Value| {
        let address =
            text_of(&user["mail"], 320).or_else(|| text_of(&user["userPrincipalName"], 320))?;
        Some(Mailbox {
            address,
            display_name: text_of(&user["displayName"], 1024),
            provider: PROVIDER,
            status: READY.status,
        })
    };
    let account = Account::open(&context, None)?;
    account
        .read(async {
            let mailbox = account
                .one(
                    account.url(&[], &[("$select", "id,displayName,mail,userPrincipalName")])?,
                    mailbox,
                )
                .await?;
            Ok(Accounts {
                health: READY,
                accounts: account.own(vec![mailbox]),
            })
        })
        .await
}

pub async fn search(
    context: RemoteContext,
    Search {
        account_id,
        query,
        limit,
    }: Search,
) -> Result<FromGraph<Found>> {
    if query.trim().is_empty() || query.len() > MAX_QUERY_BYTES {
        return Err(Error::invalid_field(
            "query",
            "expected some words, in up to 2,048 bytes",
        ));
    }
    let quoted = format!(
        "\"{}\"",
        query.trim().replace('\\', r"\\").replace('"', r#"\""#)
    );
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            let url = account.url(
                &["messages"],
                &[
                    ("$search", &quoted),
                    ("$top", &limit.get().to_string()),
                    ("$select", SUMMARY_FIELDS),
                ],
            )?;
            account
                .list(url, limit.get(), summary)
                .await
                .map(|(messages, truncated)| Found {
                    messages,
                    truncated,
                })
        })
        .await
}

pub async fn read(
    context: RemoteContext,
    Read {
        account_id,
        message_id,
    }: Read,
) -> Result<FromGraph<Message>> {
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            account
                .one(
                    account.url(&["messages", &message_id.0], &[("$select", MESSAGE_FIELDS)])?,
                    message,
                )
                .await
        })
        .await
}

pub async fn thread(
    context: RemoteContext,
    ReadThread {
        account_id,
        thread_id,
        limit,
    }: ReadThread,
) -> Result<FromGraph<Thread>> {
    let limit = limit.get();
    let in_thread = format!("conversationId eq '{}'", thread_id.0.replace('\'', "''"));
    // Graph orders only by what also leads the filter.
    let dated = format!("receivedDateTime ge 1900-01-01T00:00:00Z and {in_thread}");
    let top = THREAD_PAGE.min(limit).to_string();
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            let url = |query: &[(&str, &str)]| {
                account.url(
                    &["messages"],
                    &[query, &[("$top", &top), ("$select", MESSAGE_FIELDS)]].concat(),
                )
            };
            let (mut messages, has_more) = match account
                .list(
                    url(&[("$filter", &dated), ("$orderby", "receivedDateTime asc")])?,
                    limit,
                    message,
                )
                .await
            {
                Err(error) if error.code == Some(INEFFICIENT_FILTER) => {
                    account
                        .list(url(&[("$filter", &in_thread)])?, usize::MAX, message)
                        .await
                }
                listed => listed,
            }?;
            messages.sort_by_key(|message| message.summary.received_at);
            let truncated = has_more || messages.len() > limit;
            messages.truncate(limit);
            Ok(Thread {
                thread_id,
                messages: account.own(messages),
                truncated,
            })
        })
        .await
}
