//! What a call of a model has used.

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", into = "ShownUsage")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

/// Each count under both of the names that clients look for.
#[derive(Serialize, JsonSchema)]
struct ShownUsage {
    #[serde(rename = "inputTokens")]
    input: u64,
    #[serde(rename = "outputTokens")]
    output: u64,
    #[serde(rename = "totalTokens")]
    total: u64,
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    source: &'static str,
    /// If the provider states it, or the model has a price.
    #[serde(rename = "costUsd", skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens + more.input_tokens,
            output_tokens: self.output_tokens + more.output_tokens,
            cost_usd: self
                .cost_usd
                .into_iter()
                .chain(more.cost_usd)
                .reduce(f64::add),
        }
    }
}

impl From<Usage> for ShownUsage {
    fn from(usage: Usage) -> Self {
        let input = usage.input_tokens;
        let output = usage.output_tokens;
        let total = usage.total();
        let cost = usage.cost_usd;
        Self {
            input,
            output,
            total,
            prompt_tokens: input,
            completion_tokens: output,
            total_tokens: total,
            source: "provider",
            cost,
        }
    }
}
