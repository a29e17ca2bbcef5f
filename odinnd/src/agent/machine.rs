//! The agent's loop, without I/O: given what came back, it says what to do next.
//!
//! It serialises, so a run that waits for approval can go on in another process.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::Context;
use super::{cut, textual};
use crate::error::{Error, Kind, Result};
use crate::json::{self, Object};
use crate::providers::{CONTEXT_OVERFLOW, EMPTY_ANSWER, Message, Reply, Role, ToolCall, Usage};
use crate::runs::approvals::EXPIRED;

const MAX_IDENTICAL_CALLS: u32 = 3;
const MAX_NUDGES: u32 = 2;
const MAX_OVERFLOWS: u32 = 4;
const MAX_CALLS_A_TURN: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Machine {
    pub context: Context,
    /// From 1.
    pub turn: usize,
    max_turns: usize,
    pub usage: Option<Usage>,
    /// The first is under way. While there is none, the model is being asked.
    calls: VecDeque<ToolCall>,
    /// A digest of the last call, and how often it has come in a row.
    repeated: (String, u32),
    /// These two count setbacks in a row.
    nudges: u32,
    overflows: u32,
}

pub enum Next {
    Ask(Vec<Message>),
    Call { tool: String, input: Object },
    Answer(Reply),
}

impl Machine {
    pub fn new(context: Context, max_turns: usize) -> Self {
        let (usage, calls, repeated, nudges, overflows) = Default::default();
        Self { context, turn: 1, max_turns, usage, calls, repeated, nudges, overflows }
    }

    pub fn start(&self) -> Next {
        Next::Ask(self.context.fitted())
    }

    /// The tool whose result is awaited, unless the model's answer is.
    pub fn awaited_tool(&self) -> Option<&str> {
        self.calls.front().map(|call| &*call.name)
    }

    /// `outcome` is that of whatever was last asked for. An error ends the run.
    pub fn advance(&mut self, outcome: Result<Value>) -> Result<Next> {
        match (self.calls.is_empty(), outcome) {
            (_, Err(error)) if error.code == Some(EXPIRED) => Err(error),
            (true, outcome) => self.hear(outcome.and_then(|reply| json::decode_field("reply", &reply))),
            (false, outcome) => {
                self.settle_call(outcome);
                self.next_call()
            }
        }
    }

    fn hear(&mut self, reply: Result<Reply>) -> Result<Next> {
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(error) if error.code == Some(EMPTY_ANSWER) => return self.nudge(Problem::Silence),
            Err(error)
                if error.code == Some(CONTEXT_OVERFLOW)
                    && self.overflows < MAX_OVERFLOWS
                    && self.context.shrink() =>
            {
                self.overflows += 1;
                return Ok(self.start());
            }
            Err(error) => return Err(error),
        };
        self.overflows = 0;
        self.usage = self.usage.into_iter().chain(reply.usage).reduce(|sum, more| sum + more);
        if reply.tool_calls.is_empty() {
            let Some(split) = textual::split(&reply.content) else { return self.nudge(Problem::BrokenCall) };
            (reply.content, reply.tool_calls) = split;
        }
        match (reply.tool_calls.is_empty(), reply.content.trim().is_empty()) {
            (true, true) => self.nudge(Problem::Silence),
            (true, false) => Ok(Next::Answer(Reply { usage: self.usage, ..reply })),
            (false, _) => self.take_calls(reply),
        }
    }

    fn take_calls(&mut self, Reply { content, mut tool_calls, reasoning, .. }: Reply) -> Result<Next> {
        self.spend_turn()?;
        self.nudges = 0;
        tool_calls.truncate(MAX_CALLS_A_TURN);
        self.calls = tool_calls.clone().into();
        // Providers refuse a history that holds broken JSON.
        tool_calls
            .iter_mut()
            .filter(|call| call.input().is_err())
            .for_each(|call| call.arguments = "{}".into());
        self.context.steps.push(Message { tool_calls, reasoning, ..Message::new(Role::Assistant, content) });
        self.next_call()
    }

    fn next_call(&mut self) -> Result<Next> {
        while let Some(call) = self.calls.front() {
            let input = call.input();
            let signature = crate::digest::bare(json::canonical(&(&call.name, input.as_ref().ok())));
            let times = if self.repeated.0 == signature { self.repeated.1 + 1 } else { 1 };
            if times > MAX_IDENTICAL_CALLS {
                let stuck =
                    Error::invalid(format!("the model repeated the same call {times} times in a row"));
                return Err(stuck.about(&call.name).hint("Ask in other words, or use a stronger model."));
            }
            self.repeated = (signature, times);
            match input {
                Ok(input) => return Ok(Next::Call { tool: call.name.clone(), input }),
                Err(error) => self.settle_call(Err(error)),
            }
        }
        Ok(self.start())
    }

    fn settle_call(&mut self, outcome: Result<Value>) {
        let Some(call) = self.calls.pop_front() else { return };
        let output = outcome.unwrap_or_else(
            |error| json!({"ok": false, "error": {"code": error.code(), "message": error.to_string()}}),
        );
        self.context.steps.push(Message::result(&call, cut::result(&output, self.context.result_room())));
    }

    fn nudge(&mut self, problem: Problem) -> Result<Next> {
        let (cause, nudge) = match problem {
            Problem::Silence => ("gave no answer", "Your reply was empty. Answer now, or call a tool."),
            Problem::BrokenCall => (
                "wrote a tool call that is not valid JSON",
                "Your tool call was not valid JSON. Send it again, or answer.",
            ),
        };
        if self.nudges == MAX_NUDGES {
            let error =
                Error::new(Kind::Remote, format!("the model {cause}, {} times in a row", MAX_NUDGES + 1));
            return Err(error.hint("Ask again, or use a stronger model."));
        }
        self.spend_turn()?;
        self.nudges += 1;
        self.context
            .steps
            .extend([Message::new(Role::Assistant, "(no usable reply)"), Message::new(Role::User, nudge)]);
        Ok(self.start())
    }

    fn spend_turn(&mut self) -> Result<()> {
        if self.turn == self.max_turns {
            let cause = format!("the model had no answer within maxTurns, which is {}", self.max_turns);
            return Err(Error::invalid(cause).hint("Ask for less at once, or raise `maxTurns`."));
        }
        self.turn += 1;
        Ok(())
    }
}

enum Problem {
    Silence,
    BrokenCall,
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
        Ok(json!(Reply { tool_calls: calls.collect(), ..Reply::default() }))
    }

    fn saying(content: &str) -> Result<Value> {
        Ok(json!(Reply { content: content.into(), ..Reply::default() }))
    }

    /// What the machine does after each outcome. It is saved and loaded in between.
    fn steps(max_turns: usize, outcomes: Vec<Result<Value>>) -> String {
        let mut machine = Machine::new(Context { room: 10_000, ..Context::default() }, max_turns);
        let advance = |outcome| {
            machine = serde_json::from_value(json!(machine)).unwrap();
            match machine.advance(outcome) {
                Ok(Next::Ask(_)) => "ask".into(),
                Ok(Next::Call { .. }) => "call".into(),
                Ok(Next::Answer(reply)) => reply.content,
                Err(error) => error.message,
            }
        };
        outcomes.into_iter().map(advance).collect::<Vec<String>>().join(", ")
    }

    #[test]
    fn every_loop_ends() {
        let (done, failed) = (|| Ok(json!({})), |code| Err(Error::invalid("no").coded(code)));
        let large = || Ok(json!({"content": "x".repeat(9000)}));
        for (max_turns, outcomes, expected) in [
            (
                9,
                vec![calling(&["{}", "{", r#"{"a":1}"#]), done(), failed("DENIED"), saying("hi")],
                "call, call, ask, hi",
            ),
            (
                2,
                vec![calling(&["{}"]), done(), calling(&["{}"])],
                "call, ask, the model had no answer within maxTurns, which is 2",
            ),
            (
                9,
                vec![calling(&["{}", "{ }", "{}", "{}"]), done(), done(), done()],
                "call, call, call, the model repeated the same call 4 times in a row",
            ),
            (
                9,
                vec![saying("<tool_call>{"), failed(EMPTY_ANSWER), saying("<think>")],
                "ask, ask, the model gave no answer, 3 times in a row",
            ),
            (
                9,
                vec![calling(&["{}"]), large(), failed(CONTEXT_OVERFLOW), saying("hi")],
                "call, ask, ask, hi",
            ),
            (9, vec![failed(CONTEXT_OVERFLOW)], "no"),
            (9, vec![calling(&["{}"]), failed(EXPIRED)], "call, no"),
        ] {
            assert_eq!(steps(max_turns, outcomes), expected);
        }
    }
}
