//! Finding mail in an IMAP account.

use std::cmp::Reverse;

use jiff::tz::TimeZone;
use odinn_core::{clock::Time, error::Result};

use super::{Criteria, Summary, imap::Imap, mailboxes::INBOX};
use crate::outside::accounts::{Listing, Login, config::Mail};

/// So many of the latest to arrive are put in order of their dates. Their numbers fit in one command.
const MAX_ORDERED: usize = 800;

/// Enough for the headers and the start of the text.
const SUMMARY_BYTES: usize = 32 << 10;

const DAY: i64 = 86_400_000;

pub async fn run(login: &Login<'_, Mail>, criteria: &Criteria) -> Result<Listing<Summary>> {
    let mut imap = Imap::open(login).await?;
    match &criteria.mailbox {
        Some(wanted) => {
            let mailboxes = imap.mailboxes().await?;
            imap.examine(mailboxes.find(wanted)?).await?
        }
        None => imap.examine(INBOX).await?,
    }
    let keys = keys(criteria, |text| imap.string(text));
    let uids = imap.search(&keys).await?;
    let mut dated = imap
        .dates(&uids[uids.len().saturating_sub(MAX_ORDERED)..])
        .await?;
    dated.retain(|(at, _)| criteria.covers(*at));
    dated.sort_by_key(|dated| Reverse(*dated));
    let newest = Vec::from_iter(dated.iter().take(criteria.limit).map(|(_, uid)| *uid));
    let mut mails = imap.peek(&newest, SUMMARY_BYTES).await?;
    imap.close().await;

    mails.sort_by_key(|mail| Reverse((mail.received_at, mail.uid.number)));
    let items = Vec::from_iter(mails.iter().map(|mail| mail.message(login.name).summary));
    let is_unreadable = |mail: &&Summary| mail.from.is_empty() && mail.subject.is_empty();
    Ok(Listing {
        problems: items
            .iter()
            .filter(is_unreadable)
            .map(|mail| {
                format!(
                    "{} has no sender or subject that can be read",
                    mail.message_id.0
                )
            })
            .collect(),
        has_more: dated.len() > criteria.limit || uids.len() > MAX_ORDERED,
        items,
    })
}

fn keys(criteria: &Criteria, string: impl Fn(&str) -> String) -> String {
    // A server goes by whole days in a zone of its own, so it is asked for more.
    let day = |time: Time, days: i64| {
        Time(time.0 + days * DAY)
            .in_zone(&TimeZone::UTC)
            .strftime("%d-%b-%Y")
            .to_string()
    };
    let mut keys = vec!["UNDELETED".to_owned()];
    keys.extend(
        criteria
            .unread
            .map(|unread| if unread { "UNSEEN" } else { "SEEN" }.into()),
    );
    keys.extend(
        criteria
            .from
            .as_ref()
            .map(|from| format!("FROM {}", string(from))),
    );
    keys.extend(
        criteria
            .since
            .map(|since| format!("SINCE {}", day(since, -1))),
    );
    keys.extend(
        criteria
            .before
            .map(|before| format!("BEFORE {}", day(before, 2))),
    );
    for term in terms(criteria.query.as_deref().unwrap_or_default()) {
        keys.push(match term.split_once(':') {
            Some(("is", "unread")) => "UNSEEN".into(),
            Some((field @ ("from" | "to" | "cc" | "subject"), words)) => {
                format!("{} {}", field.to_uppercase(), string(words))
            }
            _ => format!("TEXT {}", string(&term)),
        });
    }
    keys.join(" ")
}

/// Quotes hold words together.
fn terms(query: &str) -> impl Iterator<Item = String> {
    let mut is_quoted = false;
    let ends_term = move |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    };
    query
        .split(ends_term)
        .map(|term| term.replace('"', ""))
        .filter(|term| !term.is_empty() && term != "*")
}
