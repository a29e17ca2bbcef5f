//! A reply while it arrives.

use serde_json::Value;

use super::{ToolCall, Usage};
use crate::secrets::Redactor;

/// So short a start of the key is ordinary text, and is not held back.
const INNOCENT_BYTES: usize = 3;
/// No real count is near it, and a sum of such counts cannot overflow.
const MAX_TOKENS: u64 = 1 << 32;

#[derive(Default)]
pub struct Draft {
    pub id: String,
    pub text: String,
    /// Each with the index by which its later pieces are sent.
    pub calls: Vec<(u64, ToolCall)>,
    /// Text for one transport, and signed blocks for the other.
    pub reasoning: Option<Value>,
    pub usage: Option<Usage>,
    pub finish_reason: Option<String>,
    /// The provider has said that nothing follows.
    pub is_closed: bool,
    /// How much of `text` was given out.
    told: usize,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn tokens(value: &Value) -> Option<u64> {
    value.as_u64().map(|count| count.min(MAX_TOKENS))
}

/// Adds a piece to a JSON string, or to null.
pub fn extend(whole: &mut Value, piece: &str) {
    match whole {
        Value::String(whole) => whole.push_str(piece),
        other => *other = piece.into(),
    }
}

impl Draft {
    pub fn call(&mut self, index: u64) -> Option<&mut ToolCall> {
        self.calls.iter_mut().rfind(|(own, _)| *own == index).map(|(_, call)| call)
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
            + self.calls.iter().map(|(_, call)| call.name.len() + call.arguments.len()).sum::<usize>()
    }

    pub fn ran_out_of_tokens(&self) -> bool {
        super::message::is_limit(self.finish_reason.as_deref())
    }

    /// The text that is new since last time. An echo of `key` is masked, even one that comes in pieces.
    pub fn fresh_text(&mut self, key: Option<&str>) -> &str {
        let mut end = self.text.len();
        if let Some(key) = key {
            let mut from = self.text.floor_char_boundary(self.told.saturating_sub(INNOCENT_BYTES));
            while let Some(start) = self.text[from..].find(key).map(|found| from + found) {
                let untold = start.max(self.told);
                self.text.replace_range(untold..start + key.len(), Redactor::MASK);
                from = untold + Redactor::MASK.len();
            }
            let mut begun = (INNOCENT_BYTES + 1..key.len()).rev().filter(|_| !self.is_closed);
            let held = begun.find(|&bytes| self.text.as_bytes().ends_with(&key.as_bytes()[..bytes]));
            end = (self.text.len() - held.unwrap_or(0)).max(self.told);
        }
        &self.text[std::mem::replace(&mut self.told, end)..end]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_key_is_never_told_however_it_is_split(whole in "(sk-abcdef|sk-ab|s|界){0,8}", step in 1..12_usize) {
            let (mut draft, mut told) = (Draft::default(), String::new());
            for piece in whole.chars().collect::<Vec<_>>().chunks(step) {
                draft.text.extend(piece);
                told += draft.fresh_text(Some("sk-abcdef"));
            }
            draft.is_closed = true;
            told += draft.fresh_text(Some("sk-abcdef"));
            prop_assert!(!told.contains("sk-abcdef") && told == draft.text);
            prop_assert!(whole.contains("sk-abcdef") || told == whole);
        }
    }
}
