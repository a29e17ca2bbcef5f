//! All that Odinn needs of a messaging service.

use std::sync::Arc;

use odinn_core::{error::Error, net::Outbound, secrets::Secrets};
use odinn_domains::channels::config::{Address, ChannelConfig};

/// One configured channel, and the means to reach its service.
pub struct Account {
    pub config: ChannelConfig,
    pub outbound: Outbound,
    pub secrets: Arc<Secrets>,
}

pub trait Service: Sized + Send + Sync + 'static {
    /// A channel's `type` in the configuration, and the prefix of the ids on its allowlist.
    const TYPE: &str;

    /// The most that one message holds, in UTF-16 units.
    const MAX_UNITS: usize;

    /// Checks the credential.
    fn connect(account: Account) -> impl Future<Output = Result<Self, ServiceError>> + Send;

    /// Whether the service keeps from Odinn most of what is said in a group.
    fn has_privacy_mode(&self) -> bool {
        false
    }

    /// Waits for what people have sent. To ask again confirms all that it gave before.
    fn receive(&self) -> impl Future<Output = Result<Vec<Arrival>, ServiceError>> + Send;

    /// Only for a message that is let in.
    fn download(
        &self,
        file: &IncomingFile,
    ) -> impl Future<Output = Result<Vec<u8>, ServiceError>> + Send;

    /// With an approval, the message has buttons that answer it. Gives the message's id.
    fn send(
        &self,
        to: &Address,
        text: &str,
        approval_id: Option<&str>,
    ) -> impl Future<Output = Result<i64, ServiceError>> + Send;

    fn remove_buttons(
        &self,
        at: &Address,
        message_id: i64,
    ) -> impl Future<Output = Result<(), ServiceError>> + Send;

    /// Tells whoever pressed a button what came of it.
    fn acknowledge(
        &self,
        press: &Press,
        text: &str,
    ) -> impl Future<Output = Result<(), ServiceError>> + Send;
}

pub enum Arrival {
    Message(Incoming),
    Press(Press),
    /// A group has been given a new id.
    Moved {
        old_chat: i64,
        new_chat: i64,
    },
}

#[derive(Clone)]
pub struct Incoming {
    /// Unique within its channel.
    pub id: String,
    pub from: i64,
    pub address: Address,
    /// False in a group, unless it mentions the bot or replies to it.
    pub is_addressed: bool,
    /// Or the caption of its file.
    pub text: Option<String>,
    pub file: Option<IncomingFile>,
    pub is_forwarded: bool,
    /// The id of the message that it replies to.
    pub replies_to: Option<i64>,
}

/// A picture or a document that is still at the service.
#[derive(Clone)]
pub struct IncomingFile {
    pub id: String,
    pub name: String,
    pub bytes: usize,
}

pub struct Press {
    pub id: String,
    pub from: i64,
    /// Where the button was.
    pub address: Option<Address>,
    pub approval_id: String,
    pub approves: bool,
}

pub enum ServiceError {
    /// Worth trying again, perhaps after the seconds that the service has named.
    Passing(Error, Option<u32>),
    /// This request will never do.
    Refused(Error),
    /// The chat has this id now.
    Moved(i64),
    /// Nothing will do until the credential is mended.
    Credential(Error),
}

/// Without the parts that are nothing but spaces, which would be refused.
pub fn split(text: &str, max_units: usize) -> Vec<&str> {
    cut(text, max_units)
        .into_iter()
        .filter(|part| !part.trim().is_empty())
        .collect()
}

/// For text that must arrive exactly. A service trims each message, so each part goes between two
/// lines of ours.
pub fn split_exactly(text: &str, max_units: usize) -> Vec<String> {
    const FRAME_UNITS: usize = 48;
    let parts = cut(text, max_units - FRAME_UNITS);
    let frame = |(place, part): (usize, &&str)| {
        format!(
            "Part {place} of {}\n{part}\n(end of part {place})",
            parts.len()
        )
    };
    if parts.len() == 1 && text.trim() == text {
        vec![text.into()]
    } else {
        (1..).zip(&parts).map(frame).collect()
    }
}

/// Parts of at most `max_units`, cut at the end of a line or a word where there is one in the
/// second half.
fn cut(text: &str, max_units: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let mut units = 0;
        let too_far = rest.char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > max_units
        });
        let end = too_far.map_or(rest.len(), |(end, _)| {
            let after = |mark| {
                rest[..end]
                    .rfind(mark)
                    .filter(|&place| place >= end / 2)
                    .map(|place| place + 1)
            };
            after('\n').or(after(' ')).unwrap_or(end)
        });
        parts.push(&rest[..end]);
        rest = &rest[end..];
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn an_exact_text_can_be_put_together_from_its_trimmed_parts(text in " [a界😀 \n]{0,80}", max_units in 50..70_usize) {
            let inner = |part: &String| part.trim().split_once('\n').unwrap().1.rsplit_once('\n').unwrap().0.to_owned();
            let parts = super::split_exactly(&text, max_units);
            prop_assert!(parts.iter().all(|part| part.encode_utf16().count() <= max_units));
            prop_assert_eq!(parts.iter().map(inner).collect::<String>(), text);
        }

        #[test]
        fn every_part_fits_and_no_word_is_lost(text in "[a界😀 \n]{0,80}", max_units in 2..20_usize) {
            let parts = super::split(&text, max_units);
            prop_assert!(parts.iter().all(|part| part.encode_utf16().count() <= max_units));
            prop_assert_eq!(parts.concat().replace([' ', '\n'], ""), text.replace([' ', '\n'], ""));
        }
    }
}
