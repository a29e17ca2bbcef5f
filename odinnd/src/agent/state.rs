//! All that a run needs to go on, and how much of it may be stored.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::links::Links;
use super::machine::Machine;
use super::task::MemoryCounts;
use super::thread::Thread;
use super::toolbox::Toolbox;
use crate::error::Result;
use crate::json;
use crate::providers::Message;
use crate::runs::{Call, Exposure, Tool};

#[derive(Serialize, Deserialize)]
pub struct State {
    pub machine: Machine,
    pub model: String,
    pub task_class: Option<String>,
    pub max_tokens: Option<usize>,
    pub toolbox: Toolbox,
    pub exposure: Exposure,
    pub links: Links,
    pub thread: Option<Thread>,
    pub memory: MemoryCounts,
}

impl State {
    pub fn steps_for_session(&self, call: &Call) -> Vec<Message> {
        self.steps_without(
            call,
            |tool| tool.offer.is_some_and(|offer| offer.is_transient),
            "It ran. Its result is not kept between turns.",
        )
    }

    /// For a pause. What came from live-only tools opens in this process alone.
    pub fn pack(&self, call: &Call) -> Value {
        let steps = self.steps_without(
            call,
            |tool| tool.declaration.is_live_only,
            "It ran, but a restart made its result unavailable.",
        );
        let mut lasting = json::to_value(self);
        if steps == self.machine.context.steps {
            return json!({"lasting": lasting});
        }
        (lasting["machine"]["context"]["steps"], lasting["links"]) =
            (json!(steps), json!(self.links.without_received()));
        json!({"lasting": lasting, "fleeting": call.executor.fleeting_key.seal_value(call.id.as_str(), self)})
    }

    pub fn unpack(call: &Call, packed: &Value) -> Result<Self> {
        let whole = packed["fleeting"]
            .as_str()
            .and_then(|sealed| call.executor.fleeting_key.unseal_value(call.id.as_str(), sealed).ok());
        whole.map_or_else(|| json::decode_field("state", &packed["lasting"]), Ok)
    }

    /// With `notice` for the results of the tools that `is_dropped`, and without any live-only tool's arguments.
    fn steps_without(&self, call: &Call, is_dropped: fn(&Tool) -> bool, notice: &str) -> Vec<Message> {
        let (mut steps, mut dropping) = (self.machine.context.steps.clone(), Vec::new());
        for step in &mut steps {
            for made in &mut step.tool_calls {
                let tool = Toolbox::find(&call.executor.registry, &made.name).ok();
                dropping.insert(0, tool.is_some_and(is_dropped));
                if tool.is_some_and(|tool| tool.declaration.is_live_only) {
                    made.arguments = "{}".into();
                }
            }
            if step.tool_call_id.is_some() && dropping.pop() == Some(true) && !step.reports_failure() {
                step.content = json!({"ok": true, "notice": notice}).to_string();
            }
        }
        steps
    }
}
