//! The `email.*` tools, over IMAP accounts and Microsoft 365.

mod compose;
mod imap;
mod mailboxes;
mod mime;
mod reading;
mod search;
mod smtp;

use jiff::tz::TimeZone;
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    json::{Bounded, Text},
};
use odinn_documents::Opened;
use odinn_proto::replies::Picture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::imap::Imap;
pub use self::{
    compose::{File, Letter, Outgoing, Written},
    mime::{RawMail, Uid},
};
use super::{
    RemoteContext,
    accounts::{self, FromAccount, Id, Listing, Login, Owned, READY, Ready, config::Mail},
};
use crate::moment;

const MAX_QUERY_BYTES: usize = 2048;

type Source<'a> = accounts::Source<'a, Mail>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoInput {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Search {
    /// All accounts by default.
    account_id: Option<String>,
    /// Words, or terms such as from:ada and subject:budget.
    query: Option<String>,
    unread: Option<bool>,
    /// Part of the sender's name or address.
    from: Option<Text<320>>,
    /// A date, a time, or a span such as `2 days ago`.
    since: Option<Text<100>>,
    /// The same. A date is included.
    until: Option<Text<100>>,
    /// Such as Sent. For IMAP, the inbox by default.
    mailbox: Option<Id>,
    #[serde(default)]
    limit: Bounded<1, 100, 20>,
}

/// A search, checked.
pub struct Criteria {
    pub query: Option<String>,
    pub unread: Option<bool>,
    pub from: Option<String>,
    pub since: Option<Time>,
    pub before: Option<Time>,
    pub mailbox: Option<String>,
    pub limit: usize,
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadAttachment {
    account_id: Option<String>,
    message_id: Id,
    /// As `email.read` numbers them, from 1.
    #[serde(default)]
    number: Bounded<1, 1000, 1>,
}

#[derive(Serialize, JsonSchema)]
pub struct Accounts {
    health: Ready,
    accounts: Vec<Owned<Mailbox>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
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
pub struct Summary {
    pub message_id: Id,
    pub thread_id: String,
    pub subject: String,
    pub from: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    pub has_attachments: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    #[serde(flatten)]
    pub summary: Summary,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub body_text: String,
    /// For Microsoft 365, always empty.
    pub attachments: Vec<Attachment>,
    /// The text goes on past 128 KiB, or the mail past what is fetched of it.
    #[serde(skip_serializing_if = "odinn_core::json::is_false")]
    pub truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "MailAttachment")]
pub struct Attachment {
    number: usize,
    name: String,
    media_type: String,
    bytes: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "OpenedAttachment")]
pub struct Document {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<Picture>,
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    messages: Vec<Owned<Summary>>,
    truncated: bool,
    /// The accounts and the mails that could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    thread_id: Id,
    /// Oldest first.
    messages: Vec<Owned<Message>>,
    truncated: bool,
}

impl Search {
    fn criteria(self) -> Result<Criteria> {
        let query = self.query.map(|query| query.trim().to_owned());
        if query
            .as_ref()
            .is_some_and(|query| !(1..=MAX_QUERY_BYTES).contains(&query.len()))
        {
            return Err(Error::invalid_field(
                "query",
                "expected some words, in up to 2,048 bytes",
            ));
        }
        let now = Time::now().in_zone(&TimeZone::system());
        let seconds = moment::period(self.since.as_deref(), self.until.as_deref(), &now)?;
        Ok(Criteria {
            query,
            unread: self.unread,
            from: self.from.map(Into::into),
            since: self.since.map(|_| Time(seconds.start() * 1000)),
            before: self.until.map(|_| Time((seconds.end() + 1) * 1000)),
            mailbox: self.mailbox.map(|mailbox| mailbox.0),
            limit: self.limit.get(),
        })
    }
}

impl Criteria {
    pub fn covers(&self, at: Time) -> bool {
        self.since.is_none_or(|since| at >= since) && self.before.is_none_or(|before| at < before)
    }
}

/// Signs in to its servers, and does nothing there.
pub async fn check(login: &Login<'_, Mail>) -> Result<()> {
    let checking = async {
        Imap::open(login).await?.close().await;
        if login.place.smtp.is_some() {
            smtp::open(login).await?.quit().await.ok();
        }
        Ok(())
    };
    login.attempt(checking).await
}

pub async fn accounts(
    context: RemoteContext,
    NoInput {}: NoInput,
) -> Result<FromAccount<Accounts>> {
    let sources = Source::choose(&context, None)?;
    let Listing {
        items, problems, ..
    } = accounts::gather(&sources, mailbox_of).await?;
    Ok(sources[0].reply(Accounts {
        health: READY,
        accounts: items,
        problems,
    }))
}

async fn mailbox_of(source: &Source<'_>) -> Result<Listing<Mailbox>> {
    let (address, display_name) = match source {
        Source::Graph(account) => account.mailbox().await?,
        Source::Own(login) => {
            login.attempt(Imap::open(login)).await?.close().await;
            (login.place.address.clone(), None)
        }
    };
    Ok(Listing::of((
        vec![Mailbox {
            address,
            display_name,
            provider: source.provider(),
            status: READY.status,
        }],
        false,
    )))
}

pub async fn search(context: RemoteContext, mut search: Search) -> Result<FromAccount<Found>> {
    let account_id = search.account_id.take();
    let criteria = search.criteria()?;
    let sources = Source::choose(&context, account_id.as_deref())?;
    let mut found = accounts::gather(&sources, |source| search_in(source, &criteria)).await?;
    if sources.len() > 1 {
        found
            .items
            .sort_by_key(|mail| std::cmp::Reverse(mail.item.received_at));
    }
    found.cut_to(criteria.limit);
    Ok(sources[0].reply(Found {
        messages: found.items,
        truncated: found.has_more,
        problems: found.problems,
    }))
}

async fn search_in(source: &Source<'_>, criteria: &Criteria) -> Result<Listing<Summary>> {
    match source {
        Source::Graph(account) => account.search(criteria).await,
        Source::Own(login) => login.attempt(search::run(login, criteria)).await,
    }
}

pub async fn read(
    context: RemoteContext,
    Read {
        account_id,
        message_id,
    }: Read,
) -> Result<FromAccount<Message>> {
    let source = holder(&context, account_id.as_deref(), &message_id)?;
    Ok(source.reply(match &source {
        Source::Graph(account) => account.message(&message_id).await?,
        Source::Own(login) => login
            .attempt(reading::whole(login, &message_id))
            .await?
            .message(login.name),
    }))
}

pub async fn thread(
    context: RemoteContext,
    ReadThread {
        account_id,
        thread_id,
        limit,
    }: ReadThread,
) -> Result<FromAccount<Thread>> {
    let source = holder(&context, account_id.as_deref(), &thread_id)?;
    let mut found = match &source {
        Source::Graph(account) => account.thread(&thread_id, limit.get()).await?,
        Source::Own(login) => {
            login
                .attempt(reading::thread(login, &thread_id, limit.get()))
                .await?
        }
    };
    found
        .items
        .sort_by_key(|message| message.summary.received_at);
    found.cut_to(limit.get());
    let messages = found
        .items
        .into_iter()
        .map(|message| source.own(message))
        .collect();
    Ok(source.reply(Thread {
        thread_id,
        messages,
        truncated: found.has_more,
    }))
}

pub async fn attachment(
    context: RemoteContext,
    ReadAttachment {
        account_id,
        message_id,
        number,
    }: ReadAttachment,
) -> Result<Document> {
    let Source::Own(login) = holder(&context, account_id.as_deref(), &message_id)? else {
        return Err(
            Error::invalid("attachments are read only from IMAP accounts")
                .hint("Open it in your mail program."),
        );
    };
    let mail = login.attempt(reading::whole(&login, &message_id)).await?;
    let missing = || {
        Error::new(Kind::NotFound, "the mail has no such attachment")
            .hint("`email.read` lists them.")
    };
    let (name, bytes) = mail.attachment(number.get()).ok_or_else(missing)?;
    let (content, picture) = match context.world.opener.open(&bytes).await? {
        Opened::Text(text) => (Some(text), None),
        Opened::Picture(picture) => (None, Some(picture)),
    };
    Ok(Document {
        name,
        content,
        picture,
    })
}

/// An IMAP account's ids start with its name.
fn holder<'a>(context: &'a RemoteContext, named: Option<&str>, id: &Id) -> Result<Source<'a>> {
    let mut sources = Source::choose(context, named)?;
    let place = sources
        .iter()
        .position(|source| id.0.split(':').next() == Some(source.id()));
    Ok(sources.remove(place.unwrap_or(0)))
}
