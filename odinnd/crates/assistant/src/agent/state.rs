//! All that a run needs to go on, and how much of it may be stored.

use std::collections::BTreeMap;

use crate::tools::aside;
use odinn_core::{error::Result, json};
use odinn_domains::models::Message;
use odinn_engine::runs::{Call, Exposure, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    choice::ModelChoice,
    compaction::Compaction,
    exchange::{Exchange, TurnEnding},
    links::Links,
    machine::Machine,
    note::Note,
    shelf::Shelf,
    task::MemoryCounts,
    thread::{SealedExchange, Thread},
    toolbox,
};

const NOT_KEPT: &str = "It ran. Its result is no longer kept.";

#[derive(Serialize, Deserialize)]
pub struct State {
    pub machine: Machine,
    #[serde(flatten)]
    pub choice: ModelChoice,
    pub note: Option<Note>,
    pub exposure: Exposure,
    pub links: Links,
    pub thread: Option<Thread>,
    pub memory: MemoryCounts,
    #[serde(default)]
    pub shelf: Shelf,
    /// See [`Exchange::question`].
    pub question: Option<Message>,
    /// With that, the form in which a session's own message may hold it.
    pub stored_question: Option<Message>,
    /// All that is asked for is a summary.
    #[serde(default)]
    pub only_compacts: bool,
    /// What the owner has been told that the model is not shown.
    #[serde(default)]
    pub notices: Vec<String>,
    /// The one that the run works in.
    #[serde(default)]
    pub draft_id: Option<String>,
    /// The ids of the calls that the owner was asked about before their turn, each by how many calls
    /// of the reply are left when that turn comes.
    #[serde(default)]
    pub asked_ahead: BTreeMap<usize, String>,
}

impl State {
    /// The profile alone asks nothing more of the owner. Beside anything else, it is private.
    pub fn expose(&mut self, more: Exposure) {
        let has_profile = self
            .note
            .as_ref()
            .is_some_and(|note| !note.profile_ids.is_empty());
        self.exposure = self.exposure | more;
        if has_profile && self.exposure != Exposure::NONE {
            self.exposure = self.exposure | Exposure::PRIVATE;
        }
    }

    /// For the session. A result that may be erased where it came from opens in this process alone,
    /// and one of a live-only tool ends with its turn.
    pub fn seal_exchange(
        &self,
        call: &Call,
        thread: &Thread,
        ending: Option<TurnEnding>,
        was_refused: bool,
    ) -> SealedExchange {
        let context = &self.machine.context;
        let lasting = Exchange {
            note: self.note.clone(),
            steps: without_results(call, &context.steps, is_transient, NOT_KEPT),
            fit: Some(context.fit()),
            was_refused,
            ending,
            question: self.question.clone(),
            is_command: self.only_compacts,
            answer: None,
        };
        let mut sealed = thread.seal(&call.key, &lasting, self.exposure);
        let steps = without_results(
            call,
            &context.steps,
            |tool| self.is_live_only(tool),
            NOT_KEPT,
        );
        if steps != lasting.steps {
            thread.seal_fleeting(
                &call.executor.fleeting_key,
                &Exchange { steps, ..lasting },
                &mut sealed,
            );
        }
        sealed
    }

    /// `None` while the model is shown all of the history.
    pub fn compaction(&self, call: &Call, thread: &Thread) -> Option<Compaction> {
        let context = &self.machine.context;
        let seq_at = |index: usize| context.seqs.get(index).or(context.seqs.last()).copied();
        let new_summary = context
            .summary
            .as_deref()
            .filter(|_| context.summarised > 0);
        let summary = new_summary.zip(seq_at(context.summarised));
        let first_whole_seq = seq_at(context.cleared)?;
        (summary.is_some() || context.cleared > 0)
            .then(|| Compaction::new(&call.key, &thread.session_id, summary, first_whole_seq))
    }

    /// For a pause. What came from live-only tools opens in this process alone.
    pub fn pack(&self, call: &Call) -> Value {
        let whole = &self.machine.context.steps;
        let steps = without_results(
            call,
            whole,
            |tool| self.is_live_only(tool),
            "It ran, but a restart made its result unavailable.",
        );
        let mut lasting = json::to_value(self);
        if steps == *whole {
            return json!({"lasting": lasting});
        }
        lasting["machine"]["context"]["steps"] = json!(steps);
        lasting["links"] = json!(self.links.without_received());
        json!({
            "lasting": lasting,
            "fleeting": call.executor.fleeting_key.seal_value(call.id.as_str(), self),
        })
    }

    fn is_live_only(&self, tool: &Tool) -> bool {
        tool.declaration.is_live_only
            || self.shelf.has_live_only && tool.declaration.name == aside::READ
    }

    pub fn unpack(call: &Call, packed: &Value) -> Result<Self> {
        let whole = packed["fleeting"].as_str().and_then(|sealed| {
            call.executor
                .fleeting_key
                .unseal_value(call.id.as_str(), sealed)
                .ok()
        });
        let mut state: Self =
            whole.map_or_else(|| json::decode_field("state", &packed["lasting"]), Ok)?;
        // A run that paused in format 11 has reasoning that names no provider.
        let context = &mut state.machine.context;
        context
            .history
            .iter_mut()
            .chain(&mut context.steps)
            .for_each(Message::drop_unowned);
        Ok(state)
    }
}

fn is_transient(tool: &Tool) -> bool {
    tool.offer.is_some_and(|offer| offer.is_transient)
}

/// With `notice` for the results of the tools that `is_dropped`, and without any live-only tool's
/// arguments.
fn without_results(
    call: &Call,
    messages: &[Message],
    is_dropped: impl Fn(&Tool) -> bool,
    notice: &str,
) -> Vec<Message> {
    let mut messages = messages.to_vec();
    // For each call that has yet to meet its result, the last being the next.
    let mut drops_result = Vec::new();
    for message in &mut messages {
        if let Some(result) = message.result_mut() {
            if drops_result.pop() == Some(true) && !result.is_error {
                result.content = json!({"ok": true, "notice": notice}).to_string();
            }
            continue;
        }
        drops_result.clear();
        for made in message.calls_mut() {
            let tool = toolbox::tool_of(&call.executor.registry, made);
            // A tool that has been removed can no longer say, and only other people's tools can be.
            drops_result.insert(0, tool.is_none_or(&is_dropped));
            if tool.is_some_and(|tool| tool.declaration.is_live_only) {
                made.arguments = "{}".into();
            }
        }
    }
    messages
}
