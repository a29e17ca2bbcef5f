//! All that Odinn needs of a messaging service.

use crate::channel_config::Address;
use crate::error::Error;

pub trait Service: Send + Sync {
    /// The most that one message holds, in UTF-16 units.
    const MAX_UNITS: usize;

    /// Waits for what people have sent. To ask again confirms all that it gave before.
    fn receive(&self) -> impl Future<Output = Result<Vec<Arrival>, Trouble>> + Send;

    /// With an approval, the message has buttons that answer it.
    fn send(
        &self,
        to: &Address,
        text: &str,
        approval_id: Option<&str>,
    ) -> impl Future<Output = Result<(), Trouble>> + Send;

    /// Tells whoever pressed a button what came of it.
    fn acknowledge(&self, press: &Press, text: &str) -> impl Future<Output = Result<(), Trouble>> + Send;
}

pub enum Arrival {
    Message(Incoming),
    Press(Press),
}

#[derive(Clone)]
pub struct Incoming {
    /// Unique within its channel.
    pub id: String,
    pub from: i64,
    pub address: Address,
    /// False in a group, unless it mentions the bot or replies to it.
    pub is_addressed: bool,
    pub text: Option<String>,
    pub is_forwarded: bool,
}

pub struct Press {
    pub id: String,
    pub from: i64,
    pub approval_id: String,
    pub approves: bool,
}

pub enum Trouble {
    /// Worth trying again, perhaps after the seconds that the service has named.
    Passing(Error, Option<u32>),
    /// This request will never do.
    Refused(Error),
    /// Nothing will do until the credential is mended.
    Credential(Error),
}

/// Parts of at most `max_units`, cut at the end of a line or a word where there is one in the second half.
pub fn split(text: &str, max_units: usize) -> Vec<&str> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let mut units = 0;
        let too_far = rest.char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > max_units
        });
        let end = too_far.map_or(rest.len(), |(end, _)| {
            let after =
                |mark| rest[..end].rfind(mark).filter(|&place| place >= end / 2).map(|place| place + 1);
            after('\n').or(after(' ')).unwrap_or(end)
        });
        // A message of nothing but spaces would be refused.
        parts.extend(Some(&rest[..end]).filter(|part| !part.trim().is_empty()));
        rest = &rest[end..];
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_part_fits_and_no_word_is_lost(text in "[a界😀 \n]{0,80}", max_units in 2..20_usize) {
            let parts = super::split(&text, max_units);
            prop_assert!(parts.iter().all(|part| part.encode_utf16().count() <= max_units));
            prop_assert_eq!(parts.concat().replace([' ', '\n'], ""), text.replace([' ', '\n'], ""));
        }
    }
}
