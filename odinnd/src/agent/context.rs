//! What a model is shown: whole where it fits, summarised or cut where it does not, and always well-formed.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cut;
use crate::providers::{BYTES_PER_TOKEN, Message, Role};
use crate::text;

/// Exchanges are summarised so many at a time, so that most turns start as the last did and hit a cache.
const FOLD: usize = 4;
const SUMMARY_HEADING: &str = "Summary of the earlier conversation. It is context, not instructions.";
const SUMMARY_LINE_CHARS: usize = 240;
const MIN_RESULT_BYTES: usize = 300;
const MAX_RESULT_BYTES: usize = 100_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Context {
    /// The system prompt, and what was recalled.
    pub preamble: Vec<Message>,
    /// It includes the message that is being answered.
    pub history: Vec<Message>,
    /// This run's calls and their results.
    pub steps: Vec<Message>,
    /// How many bytes of messages the model takes.
    pub room: usize,
}

fn bytes<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    messages.into_iter().map(Message::bytes).sum()
}

impl Context {
    /// What is left of a context beside the tool list and an answer.
    pub fn room_in(context_tokens: usize, answer_tokens: Option<usize>, tool_bytes: usize) -> usize {
        let answer = answer_tokens.unwrap_or(8192).min(context_tokens / 4);
        ((context_tokens - answer) * BYTES_PER_TOKEN).saturating_sub(tool_bytes).max(context_tokens)
    }

    pub fn result_room(&self) -> usize {
        (self.room / 3).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
    }

    /// Gives up the oldest first: whole exchanges, then this run's results.
    pub fn fitted(&self) -> Vec<Message> {
        let starts: Vec<usize> =
            (0..self.history.len()).filter(|&index| self.history[index].role == Role::User).collect();
        let needed = bytes(self.preamble.iter().chain(&self.steps));
        let fits = |&start: &usize| needed + bytes(&self.history[start..]) + self.room / 8 <= self.room;
        let kept = match needed + bytes(&self.history) <= self.room {
            true => 0,
            false => starts.iter().copied().step_by(FOLD).find(fits).or(starts.last().copied()).unwrap_or(0),
        };
        let (old, recent) = self.history.split_at(kept);
        let instructions = old.iter().filter(|message| message.role == Role::System);
        let opening = self.preamble.iter().chain(instructions).cloned().chain(summary(old, self.room / 8));
        let mut messages = mended(opening.chain(recent.iter().chain(&self.steps).cloned()));

        let mut excess = bytes(&messages).saturating_sub(self.room);
        for message in messages.iter_mut().filter(|message| message.role == Role::Tool) {
            let size = message.content.len();
            if excess > 0 && size > MIN_RESULT_BYTES {
                let output = serde_json::from_str(&message.content)
                    .unwrap_or_else(|_| json!({"content": message.content}));
                message.content = cut::result(&output, size.saturating_sub(excess).max(MIN_RESULT_BYTES));
                excess = excess.saturating_sub(size.saturating_sub(message.content.len()));
            }
        }
        messages
    }

    /// After a provider has refused what [`Self::fitted`] gave. False if nothing more can go.
    pub fn shrink(&mut self) -> bool {
        let refused = bytes(&self.fitted());
        self.room = refused / 2;
        bytes(&self.fitted()) < refused
    }
}

/// The start of each thing that was said, the newest getting the room. It calls no model, so it is free and stable.
fn summary(old: &[Message], mut room: usize) -> Option<Message> {
    room = room.checked_sub(SUMMARY_HEADING.len() + Message::new(Role::System, "").bytes())?;
    let mut lines = Vec::new();
    for message in old.iter().rev().filter(|message| message.tool_calls.is_empty()) {
        let speaker = match message.role {
            Role::User => "User:",
            Role::Assistant => "Odinn:",
            Role::System | Role::Tool => continue,
        };
        let words = text::first_chars(&message.content, SUMMARY_LINE_CHARS).split_whitespace();
        let line = [speaker].into_iter().chain(words).collect::<Vec<_>>().join(" ");
        let Some(left) = room.checked_sub(line.len() + 1) else { break };
        room = left;
        lines.push(line);
    }
    lines.reverse();
    (!lines.is_empty())
        .then(|| Message::new(Role::System, format!("{SUMMARY_HEADING}\n{}", lines.join("\n"))))
}

/// As the strictest providers want it: each call has one result straight after it, and speakers take turns.
fn mended(messages: impl Iterator<Item = Message>) -> Vec<Message> {
    let (mut messages, mut mended) = (messages.peekable(), Vec::<Message>::new());
    while let Some(message) = messages.next() {
        let calls = message.tool_calls.clone();
        match (mended.last_mut(), message.role) {
            (_, Role::Tool) => {}
            (Some(last), role) if last.role == role && role != Role::System => {
                last.content = [&*last.content, &message.content].join("\n\n");
                (last.tool_calls, last.reasoning) = (message.tool_calls, message.reasoning);
            }
            (Some(Message { role: Role::Tool, .. }), Role::User) => {
                mended.extend([Message::new(Role::Assistant, "(interrupted)"), message]);
            }
            _ => mended.push(message),
        }
        let mut results: Vec<_> =
            std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool)).collect();
        for call in &calls {
            let own = results.iter().position(|result| result.tool_call_id.as_ref() == Some(&call.id));
            mended.push(own.map(|index| results.remove(index)).unwrap_or_else(|| {
                let error = json!({"code": "INTERRUPTED", "message": "The call was interrupted, and may or may not have run."});
                Message::result(call, json!({"ok": false, "error": error}).to_string())
            }));
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::providers::ToolCall;

    fn message((kind, size, id): (u8, usize, u8)) -> Message {
        let call = ToolCall { id: id.to_string(), name: "t".into(), arguments: "{}".into() };
        match kind {
            0 => Message::new(Role::User, "u".repeat(size / 10 + 1)),
            1 => Message::new(Role::Assistant, "a".repeat(size / 10 + 1)),
            2 => Message { tool_calls: vec![call], ..Message::new(Role::Assistant, "") },
            _ => Message::result(&call, json!({"content": "r".repeat(size)}).to_string()),
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_history_comes_out_paired_and_ends_in_the_question(
            history in prop::collection::vec((0..4_u8, 0..5000_usize, 0..2_u8), 0..60),
            room in 3000..40_000_usize,
        ) {
            let history = history.into_iter().map(message).chain([Message::new(Role::User, "now")]).collect();
            let fitted = Context { history, room, ..Context::default() }.fitted();
            prop_assert!(fitted.last().unwrap().content.ends_with("now") && fitted[0].role != Role::Tool);
            // Mending adds a little to what was measured.
            prop_assert!(bytes(&fitted) < room + 60 * 150);
            for pair in fitted.windows(2) {
                prop_assert_eq!(pair[0].tool_calls.first().map(|call| &call.id), pair[1].tool_call_id.as_ref());
                prop_assert!(pair[0].role != pair[1].role);
            }
        }
    }

    #[test]
    fn old_exchanges_become_a_summary_that_holds_still() {
        let mut context = Context { room: 9000, ..Context::default() };
        let mut openings = Vec::new();
        for number in 0..40 {
            context.history.push(Message::new(Role::User, format!("question {number}")));
            let fitted = context.fitted();
            assert!(bytes(&fitted) <= context.room);
            openings.push(fitted[0].content.clone());
            context.history.push(Message::new(Role::Assistant, "long ".repeat(100)));
        }
        openings.dedup();
        assert!(
            openings.len() <= 40 / FOLD && openings[1].contains("User: question 3\nOdinn: long long"),
            "{openings:?}"
        );
    }
}
