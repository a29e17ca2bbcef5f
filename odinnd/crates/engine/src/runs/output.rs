//! What a tool gives back: a value for its caller, and its own word on what that value means.

use odinn_core::json;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::Value;

use super::{Assessment, RunId, TaskResult};
use crate::gate::Declaration;

pub trait Output: 'static {
    fn schema() -> Schema;

    fn into_product(self) -> Product;
}

/// An output that has something to say of itself. Any other is a plain success.
pub struct Assessed<T> {
    pub output: T,
    pub assessment: Assessment,
}

/// Any tool's output.
#[derive(Clone)]
pub struct Product {
    pub output: Value,
    pub assessment: Assessment,
}

impl<T: Serialize + JsonSchema + 'static> Output for T {
    fn schema() -> Schema {
        json::output_schema::<T>()
    }

    fn into_product(self) -> Product {
        Product::plain(json::to_value(&self))
    }
}

impl<T: Serialize + JsonSchema + 'static> Output for Assessed<T> {
    fn schema() -> Schema {
        json::output_schema::<T>()
    }

    fn into_product(self) -> Product {
        Product {
            output: json::to_value(&self.output),
            assessment: self.assessment,
        }
    }
}

impl Product {
    pub fn plain(output: Value) -> Self {
        Self {
            output,
            assessment: Assessment::default(),
        }
    }

    pub(super) fn into_result(self, id: &RunId, tool: &Declaration) -> TaskResult {
        TaskResult {
            id: id.to_string(),
            tool: tool.name.into(),
            capability: tool.main_capability().id().into(),
            capabilities: tool.capability_ids(),
            ok: true,
            output: self.output,
            replayed: false,
            content_unavailable_on_replay: false,
            assessment: self.assessment,
        }
    }
}

impl From<TaskResult> for Product {
    fn from(result: TaskResult) -> Self {
        Self {
            output: result.output,
            assessment: result.assessment,
        }
    }
}
