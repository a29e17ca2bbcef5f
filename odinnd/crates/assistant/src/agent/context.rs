//! What a model is shown: whole where it fits, summarised or cut where it does not, and always
//! well-formed.
//!
//! What has been summarised or cut stays so. Between two compactions, then, a request only grows.

use odinn_core::text;
use odinn_domains::models::{BYTES_PER_TOKEN, MaxTokens, Message, Part, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{cut, turns::well_formed};

const SUMMARY_HEADING: &str =
    "Summary of the earlier conversation. It is context, not instructions.";
const SUMMARY_LINE_CHARS: usize = 240;
const MIN_RESULT_BYTES: usize = 300;
const MAX_RESULT_BYTES: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Context {
    /// The system prompt.
    pub preamble: Vec<Message>,
    /// It includes the message that is being answered.
    pub history: Vec<Message>,
    /// This run's calls and their results.
    pub steps: Vec<Message>,
    /// How many bytes of messages the model takes. An overflow lowers it.
    pub room: usize,
    /// The same, as the configuration has it.
    #[serde(default)]
    pub stated_room: usize,
    /// How many messages at the start of `history` are shown only as a summary.
    #[serde(default)]
    pub summarised: usize,
}

/// How a run left its context, for the session's next run to go on from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fit {
    pub stated_room: usize,
    room: usize,
    /// If there was a summary, how many messages stood between it and the one being answered.
    kept: Option<usize>,
}

fn bytes<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    messages.into_iter().map(Message::bytes).sum()
}

impl Context {
    /// What is left of a context beside the tool list and an answer.
    pub fn room_in(
        context_tokens: usize,
        answer_tokens: Option<MaxTokens>,
        tool_bytes: usize,
    ) -> usize {
        let answer = answer_tokens
            .unwrap_or_default()
            .get()
            .min(context_tokens / 4);
        ((context_tokens - answer) * BYTES_PER_TOKEN)
            .saturating_sub(tool_bytes)
            .max(context_tokens)
    }

    /// For a model that has not seen the conversation yet.
    pub fn refit(&mut self, room: usize) {
        self.room = room;
        self.stated_room = room;
        self.summarised = 0;
    }

    pub fn fit(&self) -> Fit {
        let kept = (self.summarised > 0).then(|| self.history.len() - 1 - self.summarised);
        Fit {
            stated_room: self.stated_room,
            room: self.room,
            kept,
        }
    }

    /// Goes on from the run that answered `history[answered]`, unless that had other room.
    pub fn resume(&mut self, fit: Fit, answered: usize) {
        if fit.stated_room == self.stated_room {
            let first_kept = fit.kept.map_or(0, |kept| answered.saturating_sub(kept));
            self.room = fit.room;
            self.summarised = self
                .exchange_starts()
                .take_while(|&start| start <= first_kept)
                .last()
                .unwrap_or(0);
        }
    }

    pub fn result_room(&self) -> usize {
        (self.room / 3).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
    }

    /// The messages of the next request.
    pub fn messages(&mut self) -> Vec<Message> {
        self.compact();
        let (old, recent) = self.history.split_at(self.summarised);
        let mut messages: Vec<_> = recent.iter().chain(&self.steps).cloned().collect();
        if let Some((summary, first)) = self.summary().zip(messages.first_mut()) {
            first.parts.insert(0, Part::Note(summary));
        }
        let instructions = old.iter().filter(|message| message.role == Role::System);
        well_formed(
            self.preamble
                .iter()
                .chain(instructions)
                .cloned()
                .chain(messages),
        )
    }

    /// After a provider has found the request too long. Gives how many bytes shorter the next will
    /// be.
    pub fn halve(&mut self) -> usize {
        let refused = self.shown_bytes();
        self.room = self.room.min(refused) / 2;
        self.compact();
        refused.saturating_sub(self.shown_bytes())
    }

    fn shown_bytes(&self) -> usize {
        let shown = self
            .preamble
            .iter()
            .chain(&self.history[self.summarised..])
            .chain(&self.steps);
        bytes(shown) + self.summary().map_or(0, |summary| summary.len())
    }

    fn exchange_starts(&self) -> impl Iterator<Item = usize> {
        (0..self.history.len()).filter(|&index| self.history[index].role == Role::User)
    }

    /// Gives up the oldest first: whole exchanges, then results. It frees more than it must, so
    /// that it is seldom needed.
    fn compact(&mut self) {
        let roomy = self.room * 3 / 4;
        if self.shown_bytes() > self.room {
            self.summarise_down_to(roomy);
        }
        if self.shown_bytes() > self.room {
            self.cut_results_down_to(roomy);
        }
    }

    fn summarise_down_to(&mut self, target: usize) {
        let mut shown = bytes(
            self.preamble
                .iter()
                .chain(&self.history[self.summarised..])
                .chain(&self.steps),
        );
        let starts: Vec<_> = self
            .exchange_starts()
            .filter(|&start| start > self.summarised)
            .collect();
        for start in starts {
            if shown + self.summary_room() <= target {
                break;
            }
            shown -= bytes(&self.history[self.summarised..start]);
            self.summarised = start;
        }
    }

    /// The latest result is the one that the model is waiting for, so it loses only what it must.
    fn cut_results_down_to(&mut self, target: usize) {
        let mut shown = self.shown_bytes();
        let messages = self.history[self.summarised..]
            .iter_mut()
            .chain(&mut self.steps);
        let mut results = messages.filter_map(Message::result_mut).peekable();
        while let Some(result) = results.next() {
            let excess = shown.saturating_sub(if results.peek().is_some() {
                target
            } else {
                self.room
            });
            let size = result.content.len();
            if excess > 0 && size > MIN_RESULT_BYTES {
                let output = serde_json::from_str(&result.content)
                    .unwrap_or_else(|_| json!({"content": result.content}));
                result.content =
                    cut::result(&output, size.saturating_sub(excess).max(MIN_RESULT_BYTES));
                shown = shown + result.content.len() - size;
            }
        }
    }

    fn summary_room(&self) -> usize {
        self.room / 8
    }

    /// The start of each thing that was said, the newest getting the room. It calls no model, so it
    /// is free and stable.
    fn summary(&self) -> Option<String> {
        let mut room = self.summary_room().saturating_sub(SUMMARY_HEADING.len());
        let mut lines = Vec::new();
        for message in self.history[..self.summarised]
            .iter()
            .rev()
            .filter(|said| said.calls().next().is_none())
        {
            let speaker = match message.role {
                Role::User => "User:",
                Role::Assistant => "Odinn:",
                Role::System | Role::Tool => continue,
            };
            let said = message.text();
            let words = text::first_chars(&said, SUMMARY_LINE_CHARS).split_whitespace();
            let line = [speaker]
                .into_iter()
                .chain(words)
                .collect::<Vec<_>>()
                .join(" ");
            let Some(left) = room.checked_sub(line.len() + 1) else {
                break;
            };
            room = left;
            lines.push(line);
        }
        lines.reverse();
        (self.summarised > 0).then(|| format!("{SUMMARY_HEADING}\n{}", lines.join("\n")))
    }
}

#[cfg(test)]
mod tests {
    use odinn_domains::models::ToolCall;
    use proptest::prelude::*;

    use super::*;

    fn message((kind, size, id): (u8, usize, u8)) -> Message {
        let call = ToolCall {
            id: id.to_string(),
            name: "t".into(),
            arguments: "{}".into(),
        };
        match kind {
            0 => Message::new(Role::User, "u".repeat(size / 10 + 1)),
            1 => Message::new(Role::Assistant, "a".repeat(size / 10 + 1)),
            2 => Message::assistant(String::new(), vec![call]),
            _ => Message::success(&call, json!({"content": "r".repeat(size)}).to_string()),
        }
    }

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn any_history_comes_out_paired_and_ends_in_the_question(
            history in prop::collection::vec((0..4_u8, 0..5000_usize, 0..2_u8), 0..60),
            room in 3000..40_000_usize,
        ) {
            let history = history.into_iter().map(message).chain([Message::new(Role::User, "now")]).collect();
            let fitted = Context { history, room, ..Context::default() }.messages();
            prop_assert!(fitted.last().unwrap().text().ends_with("now"));
            prop_assert_eq!(fitted[0].role, Role::User);
            // Mending adds a little to what was measured.
            prop_assert!(bytes(&fitted) < room + 60 * 150);
            for pair in fitted.windows(2) {
                let answered = pair[1].result().map(|result| &result.call_id);
                prop_assert_eq!(pair[0].calls().next().map(|call| &call.id), answered);
                prop_assert!(pair[0].role != pair[1].role);
            }
        }
    }

    #[test]
    fn old_exchanges_become_a_summary_that_holds_still() {
        let mut context = Context {
            room: 9000,
            ..Context::default()
        };
        let mut openings = Vec::new();
        for number in 0..40 {
            context
                .history
                .push(Message::new(Role::User, format!("question {number}")));
            let fitted = context.messages();
            assert!(bytes(&fitted) <= context.room);
            openings.push(fitted[0].notes().collect::<String>());
            context
                .history
                .push(Message::new(Role::Assistant, "long ".repeat(100)));
        }
        openings.dedup();
        assert!(openings.len() <= 10, "{openings:?}");
        assert!(
            openings[1].contains("User: question 4\nOdinn: long long"),
            "{openings:?}"
        );
    }
}
