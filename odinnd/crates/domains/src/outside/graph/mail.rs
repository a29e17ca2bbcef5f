use odinn_core::{clock::Time, error::Result};
use serde_json::Value;

use super::{Account, address, addresses, body_text};
use crate::outside::{
    accounts::{Id, Listing},
    mail::{Criteria, Message, Summary},
    remote::{INEFFICIENT_FILTER, MAX_BODY_BYTES, clean, text_of, time_of},
};

const SUMMARY_FIELDS: &str =
    "id,conversationId,subject,from,receivedDateTime,bodyPreview,hasAttachments";
const MESSAGE_FIELDS: &str = "id,conversationId,subject,from,receivedDateTime,bodyPreview,hasAttachments,toRecipients,ccRecipients,body";
/// Few enough whole messages for one reply, and enough for five pages to hold the most that can be
/// asked for.
const THREAD_PAGE: usize = 20;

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
        unread: item["isRead"].as_bool().map(|is_read| !is_read),
    })
}

fn message(item: &Value) -> Option<Message> {
    let body = body_text(item);
    let to = addresses(&item["toRecipients"], 64);
    let cc = addresses(&item["ccRecipients"], 64);
    Some(Message {
        summary: summary(item)?,
        to,
        cc,
        body_text: clean(&body, MAX_BODY_BYTES),
        attachments: Vec::new(),
        truncated: body.len() > MAX_BODY_BYTES,
    })
}

impl Account<'_> {
    /// Its address, and its owner's name.
    pub async fn mailbox(&self) -> Result<(String, Option<String>)> {
        let mailbox = |user: &Value| {
            let address =
                text_of(&user["mail"], 320).or_else(|| text_of(&user["userPrincipalName"], 320))?;
            Some((address, text_of(&user["displayName"], 1024)))
        };
        self.in_time(self.one(
            self.url(&[], &[("$select", "id,displayName,mail,userPrincipalName")])?,
            mailbox,
        ))
        .await
    }

    pub async fn search(&self, criteria: &Criteria) -> Result<Listing<Summary>> {
        let folder = criteria
            .mailbox
            .iter()
            .flat_map(|mailbox| ["mailFolders", mailbox]);
        let path = Vec::from_iter(folder.chain(["messages"]));
        let sender = criteria.from.iter().map(|from| format!("from:{from}"));
        let words = Vec::from_iter(criteria.query.iter().cloned().chain(sender)).join(" ");
        // Graph cannot search and filter at once, so what it finds by words is filtered here.
        let is_narrowed = criteria.unread.is_some() || criteria.since.or(criteria.before).is_some();
        let wanted = if is_narrowed && !words.is_empty() {
            100
        } else {
            criteria.limit
        };
        let mut query = vec![
            ("$top", wanted.to_string()),
            ("$select", format!("{SUMMARY_FIELDS},isRead")),
        ];
        if words.is_empty() {
            query.extend([
                ("$filter", filter(criteria)),
                ("$orderby", "receivedDateTime desc".into()),
            ]);
        } else {
            query.push((
                "$search",
                format!("\"{}\"", words.replace('\\', r"\\").replace('"', r#"\""#)),
            ));
        }
        let query = Vec::from_iter(query.iter().map(|(name, value)| (*name, value.as_str())));
        let mut found = Listing::of(
            self.in_time(self.list(self.url(&path, &query)?, wanted, summary))
                .await?,
        );
        found.items.retain(|mail| {
            criteria
                .unread
                .is_none_or(|unread| mail.unread == Some(unread))
                && mail.received_at.is_none_or(|at| criteria.covers(at))
        });
        Ok(found)
    }

    pub async fn message(&self, id: &Id) -> Result<Message> {
        self.in_time(self.one(
            self.url(&["messages", &id.0], &[("$select", MESSAGE_FIELDS)])?,
            message,
        ))
        .await
    }

    pub async fn thread(&self, id: &Id, limit: usize) -> Result<Listing<Message>> {
        let in_thread = format!("conversationId eq '{}'", id.0.replace('\'', "''"));
        // Graph orders only by what also leads the filter.
        let dated = format!("receivedDateTime ge 1900-01-01T00:00:00Z and {in_thread}");
        let top = THREAD_PAGE.min(limit).to_string();
        let url = |query: &[(&str, &str)]| {
            self.url(
                &["messages"],
                &[query, &[("$top", &top), ("$select", MESSAGE_FIELDS)]].concat(),
            )
        };
        let listing = async {
            let in_order = url(&[("$filter", &dated), ("$orderby", "receivedDateTime asc")])?;
            match self.list(in_order, limit, message).await {
                Err(error) if error.code == Some(INEFFICIENT_FILTER) => {
                    self.list(url(&[("$filter", &in_thread)])?, usize::MAX, message)
                        .await
                }
                listed => listed,
            }
        };
        self.in_time(listing).await.map(Listing::of)
    }
}

fn filter(criteria: &Criteria) -> String {
    let since = format!("receivedDateTime ge {}", criteria.since.unwrap_or(Time(0)));
    let before = criteria
        .before
        .map(|before| format!("receivedDateTime lt {before}"));
    let unread = criteria
        .unread
        .map(|unread| format!("isRead eq {}", !unread));
    Vec::from_iter([Some(since), before, unread].into_iter().flatten()).join(" and ")
}
