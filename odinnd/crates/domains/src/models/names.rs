//! Tool names on the wire, where only `A-Za-z0-9_-` may occur, and at most 64 of them.

use odinn_core::digest;

use super::{Chat, Message};

const MAX_BYTES: usize = 64;
const SUFFIX_BYTES: usize = 8;

/// Each name in one request, with its form on the wire.
#[derive(Default)]
pub struct Names(Vec<(String, String)>);

/// The usual form, which holds unless it is too long or taken.
pub fn wire_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

impl Names {
    pub fn of(chat: &Chat) -> Self {
        let called = chat
            .messages
            .iter()
            .flat_map(Message::calls)
            .map(|call| &*call.name);
        chat.tools
            .iter()
            .map(|tool| &*tool.function.name)
            .chain(called)
            .collect()
    }

    pub fn on_wire<'a>(&'a self, name: &'a str) -> &'a str {
        self.0
            .iter()
            .find(|(own, _)| own == name)
            .map_or(name, |(_, wire)| wire)
    }

    /// A name that the model made up stays as it is.
    pub fn off_wire<'a>(&'a self, name: &'a str) -> &'a str {
        self.0
            .iter()
            .find(|(_, wire)| wire == name)
            .map_or(name, |(own, _)| own)
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let mut pairs: Vec<(String, String)> = Vec::new();
        for name in names {
            if pairs.iter().any(|(own, _)| own == name) {
                continue;
            }
            let mut wire = wire_name(name);
            if wire.is_empty()
                || wire.len() > MAX_BYTES
                || pairs.iter().any(|(_, taken)| *taken == wire)
            {
                wire.truncate(MAX_BYTES - SUFFIX_BYTES - 1);
                wire = format!("{wire}_{}", &digest::bare(name)[..SUFFIX_BYTES]);
            }
            pairs.push((name.into(), wire));
        }
        Self(pairs)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(odinn_core::testing::seeded())]

            #[test]
            fn every_name_is_legal_on_the_wire_and_comes_back(own in prop::collection::vec("[a._界]{0,3}|[a.]{60,70}", 1..12)) {
                let names: Names = own.iter().map(String::as_str).collect();
                for name in &own {
                    let wire = names.on_wire(name);
    prop_assert!((1..=MAX_BYTES).contains(&wire.len()));
    prop_assert!(wire_name(wire) == wire);
                    prop_assert_eq!(names.off_wire(wire), name);
                }
            }
        }
}
