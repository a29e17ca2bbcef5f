//! A reply while it arrives.

use std::collections::HashMap;

use odinn_core::{json, secrets::Redactor};
use serde_json::Value;

use super::{Part, Reply, Shortfall, ToolCall, Usage, message::ProviderState, request::Request};
use crate::records::new_id;

/// So short a start of the key is ordinary text, and is not held back.
const INNOCENT_BYTES: usize = 3;

#[derive(Default)]
pub struct PartialReply {
    pub id: String,
    /// That of all blocks.
    pub text: String,
    pub thinking: String,
    pub usage: Option<Usage>,
    pub finish_reason: Option<String>,
    pub shortfall: Option<Shortfall>,
    /// The provider has said that nothing follows.
    pub is_closed: bool,
    blocks: Vec<Block>,
    /// For each index by which the provider sends pieces, the place of its latest block.
    places: HashMap<u64, usize>,
    /// How much of `text` was given out.
    told: usize,
}

/// Some text or a call, with the state that goes before it. Any of the three may be missing.
#[derive(Default)]
pub struct Block {
    /// Null for none.
    pub state: Value,
    /// The state is valid only after the very request that it answers.
    pub is_bound: bool,
    pub call: Option<ToolCall>,
    text: String,
}

impl Block {
    pub fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    fn bytes(&self) -> usize {
        let call = self.call.as_ref().map_or(0, |call| {
            call.id.len() + call.name.len() + call.arguments.len()
        });
        size_of::<Self>() + call + json::size(&self.state)
    }
}

impl PartialReply {
    /// The latest block with this index, or else a new one.
    pub fn block(&mut self, index: u64) -> &mut Block {
        match self.places.get(&index) {
            Some(&place) => &mut self.blocks[place],
            None => self.new_block(index),
        }
    }

    pub fn new_block(&mut self, index: u64) -> &mut Block {
        self.places.insert(index, self.blocks.len());
        self.blocks.push_mut(Block::default())
    }

    pub fn say(&mut self, index: u64, piece: &str) {
        self.block(index).text += piece;
        self.text += piece;
    }

    /// Some of the answer itself has come, and the caller may have seen it.
    pub fn has_begun(&self) -> bool {
        !self.text.is_empty() || self.has_calls()
    }

    pub fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| block.call.is_some())
    }

    /// About the memory that it takes. This walks all of it.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.thinking.len() + self.blocks.iter().map(Block::bytes).sum::<usize>()
    }

    /// About what the model has written.
    pub fn written_bytes(&self) -> usize {
        let calls = self.blocks.iter().filter_map(|block| block.call.as_ref());
        self.text.len()
            + self.thinking.len()
            + calls.map(|call| call.arguments.len()).sum::<usize>()
    }

    /// The reply to `request`, with any echo of `key` masked.
    pub(super) fn finish(&self, request: &Request<'_>, key: Option<&str>) -> Reply {
        let hide = |text: &str| key.map_or(text.into(), |key| text.replace(key, Redactor::MASK));
        let parts = self.parts(request, &hide);
        let calls = parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call.clone()),
            _ => None,
        });
        let tool_calls: Vec<_> = calls.collect();
        let is_plain = parts
            .iter()
            .all(|part| matches!(part, Part::Text(_) | Part::Call(_)));
        Reply {
            provider: request.model.provider.name.clone(),
            model: request.model.name.into(),
            id: hide(&self.id),
            content: self.text.clone(),
            finish_reason: self.finish_reason.as_deref().map(hide),
            incomplete: self.shortfall,
            reasoning: request
                .model
                .format()
                .flat_reasoning(&parts)
                .filter(|_| !tool_calls.is_empty()),
            parts: if is_plain { Vec::new() } else { parts },
            usage: self.usage.map(|usage| request.model.priced(usage)),
            fallback_from: Vec::new(),
            tool_calls,
        }
    }

    fn parts(&self, request: &Request<'_>, hide: &impl Fn(&str) -> String) -> Vec<Part> {
        let mut parts = Vec::from_iter(
            (!self.thinking.is_empty()).then(|| Part::Thinking(hide(&self.thinking))),
        );
        for block in &self.blocks {
            // A call that was cut short must not run.
            if block
                .call
                .as_ref()
                .is_some_and(|call| self.shortfall.is_some() || call.name.is_empty())
            {
                continue;
            }
            let data = json::parse_own::<Value>(hide(&block.state.to_string()).as_bytes());
            parts.extend(data.filter(|data| !data.is_null()).map(|data| {
                let bound_to = block.is_bound.then(|| request.digest.clone());
                Part::State(ProviderState {
                    origin: Some(request.origin.clone()),
                    bound_to,
                    data,
                })
            }));
            parts.extend(block.has_text().then(|| Part::Text(hide(&block.text))));
            parts.extend(block.call.as_ref().map(
                |ToolCall {
                     id,
                     name,
                     arguments,
                 }| {
                    Part::Call(ToolCall {
                        id: if id.is_empty() {
                            new_id("call")
                        } else {
                            hide(id)
                        },
                        name: hide(request.names.off_wire(name)),
                        arguments: if arguments.trim().is_empty() {
                            "{}".into()
                        } else {
                            hide(arguments)
                        },
                    })
                },
            ));
        }
        // Providers refuse reasoning that leads to nothing.
        while parts
            .pop_if(|last| matches!(last, Part::State(_)))
            .is_some()
        {}
        parts
    }

    /// The text that is new since last time. An echo of `key` is masked, even one that comes in
    /// pieces.
    pub fn fresh_text(&mut self, key: Option<&str>) -> &str {
        let mut end = self.text.len();
        if let Some(key) = key {
            let mut from = self
                .text
                .floor_char_boundary(self.told.saturating_sub(INNOCENT_BYTES));
            while let Some(start) = self.text[from..].find(key).map(|found| from + found) {
                let untold = start.max(self.told);
                self.text
                    .replace_range(untold..start + key.len(), Redactor::MASK);
                from = untold + Redactor::MASK.len();
            }
            let mut begun = (INNOCENT_BYTES + 1..key.len())
                .rev()
                .filter(|_| !self.is_closed);
            let held =
                begun.find(|&bytes| self.text.as_bytes().ends_with(&key.as_bytes()[..bytes]));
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
            #![proptest_config(odinn_core::testing::seeded())]

            #[test]
            fn the_key_is_never_told_however_it_is_split(whole in "(sk-abcdef|sk-ab|s|界){0,8}", step in 1..12_usize) {
    let mut partial = PartialReply::default();
    let mut told = String::new();
                for piece in whole.chars().collect::<Vec<_>>().chunks(step) {
                    partial.text.extend(piece);
                    told += partial.fresh_text(Some("sk-abcdef"));
                }
                partial.is_closed = true;
                told += partial.fresh_text(Some("sk-abcdef"));
    prop_assert!(!told.contains("sk-abcdef"));
    prop_assert!(told == partial.text);
                prop_assert!(whole.contains("sk-abcdef") || told == whole);
            }
        }
}
