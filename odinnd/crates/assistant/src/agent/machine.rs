//! The agent's loop, without I/O: given what came back, it says what to do next.
//!
//! It serialises, so a run that waits for approval can go on in another process.

use std::collections::VecDeque;

use odinn_core::{
    digest,
    error::{Error, Kind, Result},
    json::{self, Object},
};
use odinn_domains::models::{
    Message, Part, Reply, Role, Shortfall, ToolCall, ToolChoice, Usage, code,
};
use odinn_engine::approvals::EXPIRED;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    context::{Context, SummaryRequest},
    textual::{self, Reading},
};

const MAX_IDENTICAL_CALLS: u32 = 3;
const MAX_NUDGES: u32 = 2;
const MAX_OVERFLOWS: u32 = 4;
const MAX_CALLS_A_TURN: usize = 64;
/// A refusal in unknown words is taken for an overflow only while that makes the request so much
/// shorter.
const MIN_GUESSED_SAVING_BYTES: usize = 1500;
const OUT_OF_TURNS: &str = "You have used all your turns, and can call no more tools. Tell the \
                            owner what is done and what is left.";

#[derive(Serialize, Deserialize)]
pub struct Machine {
    pub context: Context,
    /// From 1. It passes `max_turns` only for the model's last words.
    pub turn: usize,
    max_turns: usize,
    #[serde(default)]
    pub has_tools: bool,
    /// An empty answer is an answer.
    #[serde(default)]
    pub may_be_silent: bool,
    pub usage: Option<Usage>,
    /// The first is under way. While there is none, the model is being asked.
    calls: VecDeque<ToolCall>,
    /// Those that the model made beyond the limit, and has not been told of.
    #[serde(default)]
    dropped_calls: usize,
    /// A digest of the last call, and how often it has come in a row with the same result.
    repeated: (String, u32),
    /// A digest of that result.
    #[serde(default)]
    last_result: String,
    /// These two count setbacks in a row.
    nudges: u32,
    overflows: u32,
    /// To go back to, if shortening the request does not help.
    #[serde(skip)]
    before_overflow: Option<Context>,
    /// How many calls the model's latest reply made.
    #[serde(default)]
    call_count: usize,
}

/// What the model is told of a call that has completed.
pub struct CallResult {
    /// A string is sent as plain text.
    pub view: Value,
    pub pictures: Vec<Part>,
    /// It did not do what was asked, and `view` says why.
    pub is_failure: bool,
}

pub enum Next {
    Ask {
        messages: Vec<Message>,
        tool_choice: ToolChoice,
    },
    Call {
        tool: String,
        input: Object,
    },
    /// Its outcome goes to [`Machine::take_summary`].
    Summarise(SummaryRequest),
    Answer(Box<Reply>),
}

enum Problem {
    Silence,
    BrokenCall,
}

impl Machine {
    pub fn new(context: Context, max_turns: usize, has_tools: bool) -> Self {
        Self {
            context,
            turn: 1,
            max_turns,
            has_tools,
            may_be_silent: false,
            usage: None,
            calls: VecDeque::new(),
            dropped_calls: 0,
            repeated: Default::default(),
            last_result: String::new(),
            nudges: 0,
            overflows: 0,
            before_overflow: None,
            call_count: 0,
        }
    }

    /// At the last, the tools stay in the request, since taking them out would void its cache and
    /// its signed thinking.
    pub fn ask(&mut self) -> Next {
        if let Some(request) = self.context.make_room() {
            return Next::Summarise(request);
        }
        let tool_choice = if self.is_out_of_turns() {
            ToolChoice::None
        } else {
            ToolChoice::Auto
        };
        Next::Ask {
            messages: self.context.messages(),
            tool_choice,
        }
    }

    /// An error says why there is no summary. The run can go on without one.
    pub fn take_summary(&mut self, outcome: Result<Value>, end: usize) -> Result<()> {
        let mut reply: Reply = json::decode_field("reply", &outcome?)?;
        self.count(reply.usage);
        read_text_of(&mut reply, false);
        if let Some(shortfall) = reply.incomplete {
            return Err(no_answer(shortfall));
        }
        if reply.content.trim().is_empty() {
            return Err(Error::new(Kind::Remote, "the model gave no answer"));
        }
        self.context.take_summary(reply.content.trim(), end);
        Ok(())
    }

    fn count(&mut self, usage: Option<Usage>) {
        self.usage = self
            .usage
            .into_iter()
            .chain(usage)
            .reduce(|sum, more| sum + more);
    }

    /// The call whose result is awaited, unless the model's answer is.
    pub fn awaited_call(&self) -> Option<&ToolCall> {
        self.calls.front()
    }

    /// Of the latest reply, the awaited one included.
    pub fn calls_left(&self) -> usize {
        self.calls.len()
    }

    /// The calls that are certain to be asked for after that one, in their order.
    pub fn coming_calls(&self) -> impl Iterator<Item = (&str, Object)> {
        let pairs = self.calls.iter().zip(self.calls.iter().skip(1));
        // One that is a repeat may end the run.
        pairs.map_while(|(before, call)| {
            let input = call.input().ok()?;
            let is_repeat =
                before.name == call.name && before.input().is_ok_and(|same| same == input);
            (!is_repeat).then_some((call.name.as_str(), input))
        })
    }

    pub fn result_room(&self) -> usize {
        self.context.result_room(self.call_count)
    }

    /// `outcome` is that of whatever was last asked for. An error ends the run.
    pub fn advance(&mut self, outcome: Result<Value>) -> Result<Next> {
        match outcome {
            Err(error) if error.code == Some(EXPIRED) => Err(error),
            outcome if !self.calls.is_empty() => {
                self.settle_call(outcome);
                self.next_call()
            }
            Ok(reply) => self.hear(json::decode_field("reply", &reply)?),
            Err(error) => self.recover(error),
        }
    }

    fn recover(&mut self, error: Error) -> Result<Next> {
        let min_saving = match error.code {
            Some(code::EMPTY_ANSWER) if self.may_be_silent && !self.is_out_of_turns() => {
                return Ok(self.answer(Reply::default()));
            }
            Some(code::EMPTY_ANSWER) if !self.is_out_of_turns() => {
                return self.nudge(Problem::Silence);
            }
            Some(code::CONTEXT_OVERFLOW) => Some(1),
            Some(code::UNEXPLAINED) => Some(MIN_GUESSED_SAVING_BYTES),
            _ => None,
        };
        if let Some(min_saving) = min_saving.filter(|_| self.overflows < MAX_OVERFLOWS) {
            self.before_overflow
                .get_or_insert_with(|| self.context.clone());
            self.overflows += 1;
            if self.context.halve() >= min_saving {
                return Ok(self.ask());
            }
        }
        if let Some(whole) = self.before_overflow.take() {
            self.context = whole;
        }
        Err(if self.is_out_of_turns() {
            self.out_of_turns()
        } else {
            error
        })
    }

    fn hear(&mut self, mut reply: Reply) -> Result<Next> {
        self.overflows = 0;
        self.before_overflow = None;
        self.count(reply.usage);
        let is_readable = read_text_of(&mut reply, self.has_tools);
        if self.is_out_of_turns() {
            return Err(self.out_of_turns().with_last_words(&reply.content));
        }
        if !reply.tool_calls.is_empty() {
            return self.take_calls(&reply);
        }
        match reply.incomplete {
            Some(shortfall) if reply.content.trim().is_empty() => Err(no_answer(shortfall)),
            None if !is_readable => self.nudge(Problem::BrokenCall),
            None if reply.content.trim().is_empty() && !self.may_be_silent => {
                self.nudge(Problem::Silence)
            }
            _ => Ok(self.answer(reply)),
        }
    }

    fn answer(&self, reply: Reply) -> Next {
        Next::Answer(Box::new(Reply {
            usage: self.usage,
            ..reply
        }))
    }

    fn take_calls(&mut self, reply: &Reply) -> Result<Next> {
        self.turn += 1;
        self.nudges = 0;
        let mut message = reply.message();
        message.drop_unowned();
        self.dropped_calls = reply.tool_calls.len().saturating_sub(MAX_CALLS_A_TURN);
        let call_ends = (1..)
            .zip(&message.parts)
            .filter(|(_, part)| matches!(part, Part::Call(_)));
        if let Some((end, _)) = { call_ends }.nth(MAX_CALLS_A_TURN - 1) {
            message.parts.truncate(end);
        }
        self.calls = message.calls().cloned().collect();
        self.call_count = self.calls.len();
        // Providers refuse a history whose arguments are not a JSON object.
        for call in message
            .calls_mut()
            .filter(|call| serde_json::from_str::<Object>(&call.arguments).is_err())
        {
            call.arguments = json::to_string(&call.input().unwrap_or_default());
        }
        self.context.steps.push(message);
        self.next_call()
    }

    fn next_call(&mut self) -> Result<Next> {
        while let Some(call) = self.calls.front() {
            if self.is_out_of_turns() {
                self.settle_call(Err(Error::invalid(format!(
                    "It did not run. {OUT_OF_TURNS}"
                ))
                .coded("OUT_OF_TURNS")));
                continue;
            }
            let input = call.input();
            let signature = digest::bare(json::canonical(&(&call.name, input.as_ref().ok())));
            if self.repeated.0 != signature {
                self.repeated = (signature, 0);
            }
            if self.repeated.1 == MAX_IDENTICAL_CALLS {
                let cause = format!(
                    "the model repeated the same call {} times in a row",
                    MAX_IDENTICAL_CALLS + 1
                );
                return Err(Error::invalid(cause)
                    .about(&call.name)
                    .hint("Ask in other words, or use a stronger model."));
            }
            match input {
                Ok(input) => {
                    return Ok(Next::Call {
                        tool: call.name.clone(),
                        input,
                    });
                }
                Err(error) => self.settle_call(Err(error)),
            }
        }
        Ok(self.ask())
    }

    /// The awaited call has completed.
    pub fn take_result(&mut self, result: CallResult) -> Result<Next> {
        self.add_result(result);
        self.next_call()
    }

    fn settle_call(&mut self, outcome: Result<Value>) {
        let is_failure = outcome.is_err();
        let view = outcome.unwrap_or_else(|error| {
json!({"ok": false, "error": {"code": error.code(), "message": error.to_string()}})
});
        self.add_result(CallResult {
            view,
            pictures: Vec::new(),
            is_failure,
        });
    }

    fn add_result(
        &mut self,
        CallResult {
            mut view,
            pictures,
            is_failure,
        }: CallResult,
    ) {
        let Some(call) = self.calls.pop_front() else {
            return;
        };
        let result = digest::bare(json::to_string(&view));
        self.repeated.1 = if result == self.last_result {
            self.repeated.1 + 1
        } else {
            1
        };
        self.last_result = result;
        match (&mut view, self.reminder()) {
            (Value::Object(fields), Some(reminder)) => {
                drop(fields.insert("reminder".into(), reminder.into()))
            }
            (Value::String(text), Some(reminder)) => *text += &format!("\n[{reminder}]"),
            _ => {}
        }
        let content = match view {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let mut message = if is_failure {
            Message::failure(&call, content)
        } else {
            Message::success(&call, content)
        };
        message.parts.extend(pictures);
        self.context.steps.push(message);
    }

    /// What the model is told along with the result that has just come.
    fn reminder(&mut self) -> Option<String> {
        if self.calls.is_empty() && self.dropped_calls > 0 {
            let dropped = std::mem::take(&mut self.dropped_calls);
            return Some(format!(
                "One reply can make {MAX_CALLS_A_TURN} calls. Your other {dropped} did not run."
            ));
        }
        (self.repeated.1 > 1 && !self.is_out_of_turns()).then(|| {
            "You made this same call just before, with the same result. Try something else, or \
             answer."
                .into()
        })
    }

    fn nudge(&mut self, problem: Problem) -> Result<Next> {
        let (cause, nudge) = match problem {
            Problem::Silence => (
                "gave no answer",
                "Your reply was empty. Answer now, or call a tool.",
            ),
            Problem::BrokenCall => (
                "wrote a tool call that is not valid JSON",
                "Your tool call was not valid JSON. Send it again, or answer.",
            ),
        };
        if self.nudges == MAX_NUDGES {
            let error = Error::new(
                Kind::Remote,
                format!("the model {cause}, {} times in a row", MAX_NUDGES + 1),
            );
            return Err(error.hint("Ask again, or use a stronger model."));
        }
        self.turn += 1;
        self.nudges += 1;
        let nudge = if self.is_out_of_turns() {
            OUT_OF_TURNS
        } else {
            nudge
        };
        self.context
            .steps
            .push(Message::new(Role::Assistant, "(no usable reply)"));
        self.context.steps.push(Message {
            role: Role::User,
            parts: vec![Part::Note(nudge.into())],
        });
        Ok(self.ask())
    }

    fn is_out_of_turns(&self) -> bool {
        self.turn > self.max_turns
    }

    fn out_of_turns(&self) -> Error {
        Error::invalid(format!(
            "the model had no answer within maxTurns, which is {}",
            self.max_turns
        ))
        .hint("Ask for less at once, or raise `maxTurns`.")
    }
}

/// Takes thinking and calls out of a reply's text. False if a call there cannot be read.
fn read_text_of(reply: &mut Reply, has_tools: bool) -> bool {
    let Reading {
        prose,
        calls,
        has_broken_call,
    } = textual::read(&reply.content, has_tools);
    // A call in the text may repeat one that the server has parsed, or have been cut short.
    let takes_calls = reply.tool_calls.is_empty() && reply.incomplete.is_none() && !has_broken_call;
    if prose != reply.content {
        reply.content = prose;
        reply
            .tool_calls
            .extend(calls.into_iter().filter(|_| takes_calls));
        reply.rewrite_parts();
    }
    !has_broken_call
}

fn no_answer(shortfall: Shortfall) -> Error {
    let error = Error::new(Kind::Remote, shortfall.cause());
    match shortfall {
        Shortfall::Length => error.hint("Raise `--max-tokens`, or lower `--reasoning-effort`."),
        Shortfall::Refused => error
            .hint("Ask in other words, or use another model.")
            .coded(code::REFUSED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calling(arguments: &[&str]) -> Result<Value> {
        let calls = arguments.iter().map(|&arguments| ToolCall {
            id: arguments.into(),
            name: "t".into(),
            arguments: arguments.into(),
        });
        Ok(json!(Reply {
            tool_calls: calls.collect(),
            ..Reply::default()
        }))
    }

    fn saying(content: &str) -> Result<Value> {
        Ok(json!(Reply {
            content: content.into(),
            ..Reply::default()
        }))
    }

    /// What the machine does after each outcome. It is saved and loaded in between.
    fn steps(max_turns: usize, outcomes: Vec<Result<Value>>) -> String {
        let mut machine = Machine::new(
            Context {
                room: 30_000,
                ..Context::default()
            },
            max_turns,
            true,
        );
        let advance = |outcome| {
            machine = serde_json::from_value(json!(machine)).unwrap();
            match machine.advance(outcome) {
                Ok(Next::Ask {
                    tool_choice: ToolChoice::None,
                    ..
                }) => "ask for last words".into(),
                Ok(Next::Ask { .. }) => "ask".into(),
                Ok(Next::Call { .. }) => "call".into(),
                Ok(Next::Summarise(_)) => "summarise".into(),
                Ok(Next::Answer(reply)) => reply.content,
                Err(error) => error.message,
            }
        };
        outcomes
            .into_iter()
            .map(advance)
            .collect::<Vec<String>>()
            .join(", ")
    }

    #[test]
    fn every_loop_ends() {
        let done = || Ok(json!({}));
        let failed = |code| Err(Error::invalid("no").coded(code));
        let large = || Ok(json!({"content": "x".repeat(9000)}));
        for (max_turns, outcomes, expected) in [
            (
                9,
                vec![
                    calling(&["{}", "{", r#"{"a":1}"#]),
                    done(),
                    failed("DENIED"),
                    saying("hi"),
                ],
                "call, call, ask, hi",
            ),
            (
                2,
                vec![calling(&["{}"]), done(), calling(&["{}"]), calling(&["{}"])],
                "call, ask, ask for last words, the model had no answer within maxTurns, which is \
                 2",
            ),
            (
                9,
                vec![calling(&["{}", "{ }", "{}", "{}"]), done(), done(), done()],
                "call, call, call, the model repeated the same call 4 times in a row",
            ),
            (
                9,
                [calling(&["{}"; 5])]
                    .into_iter()
                    .chain((0..5).map(|n| Ok(json!({"n": n}))))
                    .collect(),
                "call, call, call, call, call, ask",
            ),
            (
                9,
                vec![
                    saying("<tool_call>{"),
                    failed(code::EMPTY_ANSWER),
                    saying("<think>"),
                ],
                "ask, ask, the model gave no answer, 3 times in a row",
            ),
            (
                9,
                vec![
                    calling(&["{}"]),
                    large(),
                    failed(code::CONTEXT_OVERFLOW),
                    saying("hi"),
                ],
                "call, ask, ask, hi",
            ),
            (
                9,
                vec![
                    calling(&["{}"]),
                    large(),
                    failed(code::UNEXPLAINED),
                    saying("hi"),
                ],
                "call, ask, ask, hi",
            ),
            (
                9,
                vec![calling(&["{}"]), done(), failed(code::UNEXPLAINED)],
                "call, ask, no",
            ),
            (9, vec![failed(code::CONTEXT_OVERFLOW)], "no"),
            (9, vec![calling(&["{}"]), failed(EXPIRED)], "call, no"),
        ] {
            assert_eq!(steps(max_turns, outcomes), expected);
        }
    }

    #[test]
    fn shortening_that_did_not_help_is_taken_back() {
        let mut machine = Machine::new(
            Context {
                room: 30_000,
                ..Context::default()
            },
            9,
            true,
        );
        machine.advance(calling(&["{}"])).unwrap();
        machine
            .advance(Ok(json!({"content": "x".repeat(9000)})))
            .unwrap();
        let whole = machine.context.steps.clone();
        while machine
            .advance(Err(Error::invalid("no").coded(code::UNEXPLAINED)))
            .is_ok()
        {}
        assert_eq!(machine.context.steps, whole);
        assert_eq!(machine.context.room, 30_000);
    }
}
