//! An account's mailboxes, by the names and the roles that people know them by.

use async_imap::types::{Name, NameAttribute};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use odinn_core::error::{Error, Kind, Result};

pub const INBOX: &str = "INBOX";

pub struct Mailboxes(Vec<Mailbox>);

struct Mailbox {
    /// As the server writes it.
    raw: String,
    /// In lower case, as are the roles.
    name: String,
    role: Option<&'static str>,
}

impl Mailboxes {
    pub fn of(names: &[Name]) -> Self {
        let role = |attribute: &NameAttribute<'_>| {
            Some(match attribute {
                NameAttribute::All => "all",
                NameAttribute::Archive => "archive",
                NameAttribute::Drafts => "drafts",
                NameAttribute::Junk => "junk",
                NameAttribute::Sent => "sent",
                NameAttribute::Trash => "trash",
                _ => return None,
            })
        };
        let mailbox = |name: &Name| Mailbox {
            raw: name.name().into(),
            name: decoded(name.name()).to_lowercase(),
            role: name.attributes().iter().find_map(role),
        };
        Self(
            names
                .iter()
                .filter(|name| !name.attributes().contains(&NameAttribute::NoSelect))
                .map(mailbox)
                .collect(),
        )
    }

    /// By its role, its whole name, or else the last part of that.
    pub fn find(&self, wanted: &str) -> Result<&str> {
        let wanted = wanted.to_lowercase();
        let matches = |mailbox: &&Mailbox| mailbox.role == Some(&wanted) || mailbox.name == wanted;
        let found = self
            .0
            .iter()
            .find(matches)
            .or_else(|| self.0.iter().find(|mailbox| mailbox.purpose() == wanted));
        found.map(|mailbox| &*mailbox.raw).ok_or_else(|| {
            let names =
                Vec::from_iter(self.0.iter().take(100).map(|mailbox| decoded(&mailbox.raw)));
            Error::new(Kind::NotFound, "there is no such mailbox")
                .about(format_args!("there are {}", names.join(", ")))
                .hint("Name one of those.")
        })
    }

    /// Those in which the mails of a thread may lie, likeliest first.
    pub fn of_threads(&self) -> Vec<&str> {
        if let Some(all) = self.0.iter().find(|mailbox| mailbox.role == Some("all")) {
            return vec![&all.raw];
        }
        let mut kept =
            Vec::from_iter(self.0.iter().filter(|mailbox| {
                !["drafts", "junk", "spam", "trash"].contains(&mailbox.purpose())
            }));
        kept.sort_by_key(|mailbox| !["inbox", "sent", "archive"].contains(&mailbox.purpose()));
        kept.into_iter().map(|mailbox| &*mailbox.raw).collect()
    }
}

impl Mailbox {
    fn purpose(&self) -> &str {
        self.role
            .unwrap_or_else(|| self.name.rsplit(['/', '.']).next().unwrap_or_default())
    }
}

/// From IMAP's own kind of UTF-7, in which `&…-` holds UTF-16 in base64.
fn decoded(raw: &str) -> String {
    let mut pieces = raw.split('&');
    let mut name = pieces.next().unwrap_or_default().to_owned();
    for (encoded, plain) in pieces.map(|piece| piece.split_once('-').unwrap_or(("", piece))) {
        let bytes = STANDARD_NO_PAD
            .decode(encoded.replace(',', "/"))
            .unwrap_or_default();
        let text = encoding_rs::UTF_16BE.decode_without_bom_handling(&bytes).0;
        name += if text.is_empty() { "&" } else { &text };
        name += plain;
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_decoded() {
        assert_eq!(
            super::decoded("Entw&APw-rfe &- &U,BTFw-"),
            "Entwürfe & 台北"
        );
    }
}
