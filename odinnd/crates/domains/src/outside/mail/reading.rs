//! Fetching a mail, or a thread, from an IMAP account.

use std::collections::HashSet;

use odinn_core::error::{Error, Kind, Result};

use super::{
    Message,
    imap::Imap,
    mime::{RawMail, Uid},
};
use crate::outside::accounts::{Id, Listing, Login, config::Mail};

/// The big providers take 25 MB of attachments, which is 34 in base64.
const MAX_MAIL_BYTES: usize = 40 << 20;

/// A thread is looked for in no more than so many mailboxes.
const MAX_SEARCHED: usize = 30;

/// Of each mail of a thread.
const THREAD_MAIL_BYTES: usize = 256 << 10;

pub async fn whole(login: &Login<'_, Mail>, id: &Id) -> Result<RawMail> {
    start(login, id, MAX_MAIL_BYTES).await
}

pub async fn start(login: &Login<'_, Mail>, id: &Id, bytes: usize) -> Result<RawMail> {
    let uid = Uid::in_id(id)
        .filter(|_| id.0.split(':').next() == Some(login.name))
        .ok_or_else(gone)?;
    let mut imap = Imap::open(login).await?;
    imap.examine(&uid.mailbox).await?;
    // Otherwise the number may be another mail's by now.
    if imap.validity != uid.validity {
        return Err(gone());
    }
    let mail = imap.peek(&[uid.number], bytes).await?.pop();
    imap.close().await;
    mail.ok_or_else(gone)
}

/// A thread's id holds that of its first mail. One that has none is a thread by itself.
pub async fn thread(login: &Login<'_, Mail>, id: &Id, limit: usize) -> Result<Listing<Message>> {
    let Some(root) =
        id.0.split_once(':')
            .map(|(_, root)| root)
            .filter(|root| root.starts_with('<'))
    else {
        return Ok(Listing::of((
            vec![
                start(login, id, THREAD_MAIL_BYTES)
                    .await?
                    .message(login.name),
            ],
            false,
        )));
    };
    let mut imap = Imap::open(login).await?;
    let keys = format!(
        "UNDELETED UNDRAFT OR OR HEADER Message-ID {0} HEADER References {0} HEADER In-Reply-To {0}",
        imap.string(root)
    );
    let mut seen = HashSet::new();
    let mailboxes = imap.mailboxes().await?;
    let mailboxes = mailboxes.of_threads();
    let mut found = Listing::of((Vec::new(), mailboxes.len() > MAX_SEARCHED));
    for mailbox in mailboxes.into_iter().take(MAX_SEARCHED) {
        match imap.examine(mailbox).await {
            // A shared one may be listed, and yet be closed to this user.
            Err(error) if error.kind == Kind::NotFound => {
                found.has_more = true;
                continue;
            }
            examined => examined?,
        }
        let uids = imap.search(&keys).await?;
        found.has_more |= uids.len() > limit;
        let mails = imap
            .peek(&uids[..uids.len().min(limit)], THREAD_MAIL_BYTES)
            .await?;
        let fresh = mails
            .iter()
            .filter(|mail| mail.own_id().is_none_or(|own| seen.insert(own)));
        found
            .items
            .extend(fresh.map(|mail| mail.message(login.name)));
    }
    imap.close().await;
    if found.items.is_empty() {
        Err(gone())
    } else {
        Ok(found)
    }
}

fn gone() -> Error {
    Error::new(
        Kind::NotFound,
        "there is no such mail; it may have been moved or deleted",
    )
    .hint("Search again for its id.")
}
