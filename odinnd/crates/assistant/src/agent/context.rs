//! What a model is shown: whole where it fits, and always well-formed.
//!
//! When it no longer fits, old results are cleared, and if that frees too little, the oldest
//! exchanges give way to a summary. Both free more than they must and both stay so. Between two
//! compactions, then, a request only grows.

use std::borrow::Cow;

use odinn_core::text;
use odinn_domains::models::{BYTES_PER_TOKEN, MaxTokens, Message, Part, Role, ToolResult};
use odinn_proto::replies::outputs::ContextUse;
use serde::{Deserialize, Serialize};

use super::{excerpt, summary, turns::well_formed};

const SUMMARY_HEADING: &str =
    "Summary of the earlier conversation. It is context, not instructions.";
const CLEARED: &str = "[The rest was cleared to make room. Call again if you need it.]";
/// Clearing a shorter result would free nothing.
const MIN_CLEARED_BYTES: usize = 300;
const MIN_RESULT_BYTES: usize = 1500;
const MAX_RESULT_BYTES: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// The system prompt.
    pub preamble: Vec<Message>,
    /// It includes the message that is being answered.
    pub history: Vec<Message>,
    /// In a session, the number of the message that each of `history` belongs to.
    pub seqs: Vec<i64>,
    /// This run's calls and their results.
    pub steps: Vec<Message>,
    /// How many bytes of messages the model takes. An overflow lowers it.
    pub room: usize,
    /// The same, as the configuration has it.
    pub stated_room: usize,
    /// It stands for all that came before `history`, and for its first `summarised` messages.
    pub summary: Option<String>,
    pub summarised: usize,
    /// So many messages of `history` are not shown. It passes `summarised` if a summary has failed.
    pub hidden: usize,
    /// So many are to be hidden before the model is next asked.
    pub due: usize,
    /// So many messages, of `history` and then of `steps`, are shown without their results.
    pub cleared: usize,
    /// The model has turned out not to take pictures.
    pub is_blind: bool,
}

/// How a run left its room, for the session's next run to go on from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fit {
    stated_room: usize,
    room: usize,
}

/// A request for the summary of `history` up to `end`.
pub struct SummaryRequest {
    pub messages: Vec<Message>,
    pub end: usize,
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
        self.is_blind = false;
    }

    pub fn fit(&self) -> Fit {
        Fit {
            stated_room: self.stated_room,
            room: self.room,
        }
    }

    /// How full it is once `answer` has joined it.
    pub fn use_with(&self, answer: &str) -> ContextUse {
        ContextUse {
            used_tokens: (self.shown_bytes() + answer.len()) / BYTES_PER_TOKEN,
            limit_tokens: self.room / BYTES_PER_TOKEN,
        }
    }

    /// Goes on from the session's last run, unless that had other room.
    pub fn resume(&mut self, fit: Fit) {
        if fit.stated_room == self.stated_room {
            self.room = fit.room;
        }
    }

    /// For each of the `count` results of one reply.
    pub fn result_room(&self, count: usize) -> usize {
        (self.room / 3)
            .min(self.room / 2 / count.max(1))
            .clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
    }

    /// The messages of the next request, once there is room for it.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages: Vec<_> = self.shown_from(self.hidden).map(Cow::into_owned).collect();
        if let Some((lead_in, first)) = self.lead_in().zip(messages.first_mut()) {
            first.parts.insert(0, Part::Note(lead_in));
        }
        let instructions = self.history[..self.hidden]
            .iter()
            .filter(|message| message.role == Role::System);
        well_formed(
            self.preamble
                .iter()
                .chain(instructions)
                .cloned()
                .chain(messages),
        )
    }

    /// Does what needs no model, and gives the request for a summary if one is due.
    pub fn make_room(&mut self) -> Option<SummaryRequest> {
        if self.hidden >= self.due && self.shown_bytes() > self.room {
            self.clear_down_to(self.room / 2, self.latest_reply());
            if self.shown_bytes() > self.room * 3 / 4 {
                self.due = self.first_start_that_leaves(self.room / 2);
            }
        }
        if self.hidden < self.due && self.hidden == self.summarised {
            return Some(self.summary_request());
        }
        self.hidden = self.hidden.max(self.due);
        // The model is waiting for these, so they go last.
        self.clear_down_to(self.room, self.len().saturating_sub(1));
        None
    }

    pub fn take_summary(&mut self, summary: &str, end: usize) {
        self.summary = Some(excerpt::start_and_end(
            summary,
            self.summary_room() * 3 / 2,
            "",
        ));
        self.summarised = end;
        self.hidden = end;
    }

    /// When no summary can be had. Gives how many of the owner's turns are not covered by one.
    pub fn do_without_summary(&mut self) -> usize {
        self.hidden = self.due;
        self.turns_left_out()
    }

    /// Has all but the last `turns` summarised, beside the one being answered.
    pub fn keep_only(&mut self, turns: usize) {
        let first_kept = self.turn_starts().rev().nth(turns);
        self.due = first_kept.unwrap_or(0);
    }

    /// After a provider has found the request too long. Gives about how many bytes shorter the
    /// next will be.
    pub fn halve(&mut self) -> usize {
        let refused = self.shown_bytes();
        self.room = self.room.min(refused) / 2;
        let mut trial = self.clone();
        if trial.make_room().is_some() {
            trial.hidden = trial.due;
        }
        refused.saturating_sub(trial.shown_bytes())
    }

    pub fn has_pictures(&self) -> bool {
        self.shown_from(self.hidden)
            .any(|message| message.has_pictures())
    }

    /// Whether the question that is being answered, or a result since, has brought one.
    pub fn has_new_pictures(&self) -> bool {
        self.all().skip(self.question()).any(Message::has_pictures)
    }

    fn all(&self) -> impl Iterator<Item = &Message> {
        self.history.iter().chain(&self.steps)
    }

    fn len(&self) -> usize {
        self.history.len() + self.steps.len()
    }

    /// A nudge of Odinn's has the user's role too, but no text.
    fn turn_starts(&self) -> impl DoubleEndedIterator<Item = usize> {
        let starts_turn = |message: &Message| {
            message.role == Role::User
                && message
                    .parts
                    .iter()
                    .any(|part| !matches!(part, Part::Note(_)))
        };
        (0..self.history.len()).filter(move |&index| starts_turn(&self.history[index]))
    }

    fn question(&self) -> usize {
        self.turn_starts().next_back().unwrap_or(0)
    }

    /// What follows it, the model has not seen yet.
    fn latest_reply(&self) -> usize {
        let in_steps = self
            .steps
            .iter()
            .rposition(|message| message.role == Role::Assistant);
        in_steps.map_or(self.question(), |index| self.history.len() + index)
    }

    fn shown_from(&self, start: usize) -> impl Iterator<Item = Cow<'_, Message>> {
        let question = self.question();
        let as_shown = move |(index, message)| {
            self.as_shown(message, index < self.cleared && index != question)
        };
        self.all().enumerate().skip(start).map(as_shown)
    }

    fn as_shown<'a>(&self, message: &'a Message, is_cleared: bool) -> Cow<'a, Message> {
        let mut shown = Cow::Borrowed(message);
        if let Some(ToolResult { content, .. }) = message.result() {
            let shortened = if is_cleared && content.len() > MIN_CLEARED_BYTES {
                let first_line = content.lines().next().unwrap_or_default();
                Some(format!(
                    "{}\n{CLEARED}",
                    text::first_bytes(first_line, MIN_CLEARED_BYTES / 2)
                ))
            } else {
                // It was made for more room than there is now. The margin is for a reminder.
                let room = self.result_room(1) + MIN_CLEARED_BYTES;
                (content.len() > room)
                    .then(|| excerpt::start_and_end(content, room, "Ask for less at once."))
            };
            if let Some(shortened) = shortened
                && let Some(result) = shown.to_mut().result_mut()
            {
                result.content = shortened;
            }
        }
        if message.has_pictures() && (self.is_blind || is_cleared) {
            let notice = if self.is_blind {
                "[You cannot see this picture, as your model takes none. Say so.]"
            } else {
                "[The picture was cleared to make room.]"
            };
            shown.to_mut().replace_pictures(|_| true, notice);
        }
        shown
    }

    fn shown_bytes(&self) -> usize {
        let preamble: usize = self.preamble.iter().map(Message::bytes).sum();
        let shown: usize = self
            .shown_from(self.hidden)
            .map(|message| message.bytes())
            .sum();
        preamble + shown + self.lead_in().map_or(0, |lead_in| lead_in.len())
    }

    /// Oldest first, and none from `end` on.
    fn clear_down_to(&mut self, target: usize, end: usize) {
        let mut shown = self.shown_bytes();
        let question = self.question();
        let mut cleared = self.cleared;
        for (index, message) in self
            .all()
            .enumerate()
            .take(end)
            .skip(self.cleared.max(self.hidden))
        {
            if shown <= target {
                break;
            }
            let freed = self
                .as_shown(message, false)
                .bytes()
                .saturating_sub(self.as_shown(message, index != question).bytes());
            if freed > 0 {
                shown -= freed;
                cleared = index + 1;
            }
        }
        // A session remembers this by whole turns.
        let turn_end = self.turn_starts().find(|&start| start >= cleared);
        self.cleared = turn_end
            .filter(|_| cleared > self.cleared)
            .unwrap_or(cleared);
    }

    /// The earliest turn from which all fits `target` beside a summary, or else the last.
    fn first_start_that_leaves(&self, target: usize) -> usize {
        let sizes: Vec<usize> = self
            .shown_from(self.hidden)
            .map(|message| message.bytes())
            .collect();
        let fixed = self.preamble.iter().map(Message::bytes).sum::<usize>() + self.summary_room();
        let fits =
            |&start: &usize| fixed + sizes[start - self.hidden..].iter().sum::<usize>() <= target;
        self.turn_starts()
            .filter(|&start| start > self.hidden)
            .find(fits)
            .unwrap_or(self.question())
    }

    fn summary_room(&self) -> usize {
        (self.room / 8).clamp(600, 8000)
    }

    /// For as many of the turns that are due as fit one request.
    fn summary_request(&self) -> SummaryRequest {
        let room = self
            .room
            .saturating_sub(2 * self.summary_room())
            .max(MIN_RESULT_BYTES);
        let mut transcript = String::new();
        let mut end = self.summarised;
        for next in self
            .turn_starts()
            .filter(|&start| start > self.summarised && start <= self.due)
        {
            let turn: String = self.history[end..next]
                .iter()
                .map(|message| summary::entry(message, room / 2))
                .collect();
            if end > self.summarised && transcript.len() + turn.len() > room {
                break;
            }
            transcript += &excerpt::start_and_end(&turn, room, "");
            end = next;
        }
        let messages = summary::request(self.summary.as_deref(), &transcript, self.summary_room());
        SummaryRequest { messages, end }
    }

    fn turns_left_out(&self) -> usize {
        self.turn_starts()
            .filter(|start| (self.summarised..self.hidden).contains(start))
            .count()
    }

    /// What stands for the messages that are not shown.
    fn lead_in(&self) -> Option<String> {
        let summary = self
            .summary
            .as_ref()
            .map(|summary| format!("{SUMMARY_HEADING}\n{summary}"));
        let count = self.turns_left_out();
        let gap = (count > 0)
            .then(|| format!("({count} earlier turns are not shown. session_search finds them.)"));
        summary
            .into_iter()
            .chain(gap)
            .reduce(|summary, gap| format!("{summary}\n{gap}"))
    }
}

#[cfg(test)]
mod tests {
    use odinn_domains::models::ToolCall;
    use proptest::prelude::*;
    use serde_json::json;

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

    fn bytes(messages: &[Message]) -> usize {
        messages.iter().map(Message::bytes).sum()
    }

    /// Gives how many summaries that took, too.
    fn fitted(context: &mut Context, can_summarise: bool) -> (Vec<Message>, usize) {
        let mut summaries = 0;
        while let Some(request) = context.make_room() {
            summaries += 1;
            if can_summarise {
                context.take_summary(&format!("up to {}", request.end), request.end);
            } else {
                context.do_without_summary();
            }
        }
        (context.messages(), summaries)
    }

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn any_history_comes_out_paired_and_ends_in_the_question(
            history in prop::collection::vec((0..4_u8, 0..5000_usize, 0..2_u8), 0..60),
            room in 3000..40_000_usize,
            can_summarise: bool,
        ) {
            let now = Message::new(Role::User, "now");
            let history = history.into_iter().map(message).chain([now]).collect();
            let mut context = Context { history, room, ..Context::default() };
            let (fitted, _) = fitted(&mut context, can_summarise);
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
            let (fitted, _) = fitted(&mut context, true);
            assert!(bytes(&fitted) <= context.room);
            openings.push(fitted[0].notes().collect::<String>());
            context
                .history
                .push(Message::new(Role::Assistant, "long ".repeat(100)));
        }
        openings.dedup();
        assert!(openings.len() <= 5, "{openings:?}");
        assert!(openings[1].starts_with(SUMMARY_HEADING), "{openings:?}");
    }

    #[test]
    fn results_are_cleared_before_anything_is_summarised() {
        let turn = [(0, 100, 0), (2, 0, 0), (3, 2500, 0), (1, 100, 0)];
        let history = turn
            .repeat(5)
            .into_iter()
            .chain([(0, 100, 0)])
            .map(message)
            .collect();
        let mut context = Context {
            history,
            room: 9000,
            ..Context::default()
        };
        let (fitted, summaries) = fitted(&mut context, true);
        assert_eq!(summaries, 0);
        assert!(fitted[2].result().unwrap().content.ends_with(CLEARED));
        assert_eq!(fitted[18], context.history[18]);
    }
}
