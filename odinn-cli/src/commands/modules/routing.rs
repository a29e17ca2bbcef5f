use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::Call;
use crate::{daemon::Daemon, failure::Result, input::boolean};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Routing {
    /// Note how a model did in a run
    Observe(Observation),
    /// Rank the models that were observed
    Stats(Class),
    /// Name the best model
    Choose {
        #[command(flatten)]
        class: Class,
        /// A model that is the answer, whatever was observed
        #[arg(long, value_name = "PROVIDER:MODEL")]
        model: Option<String>,
        /// The run that it is for
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    /// The kind of task [default: general]
    #[arg(long, value_name = "NAME")]
    task_class: Option<String>,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Observation {
    /// The run's id
    #[arg(long = "run", value_name = "ID")]
    run_id: String,
    /// The provider's name
    #[arg(long = "provider", value_name = "NAME")]
    provider_id: String,
    /// The model's name
    #[arg(long = "model", value_name = "NAME")]
    model_id: String,
    #[command(flatten)]
    #[serde(flatten)]
    class: Class,
    /// Whether its work was shown to be right
    #[arg(long, value_name = "BOOL", value_parser = boolean(), action = clap::ArgAction::Set)]
    verified: bool,
    /// Whether part of it was
    #[arg(long = "partial", value_name = "BOOL", value_parser = boolean())]
    partially_verified: Option<bool>,
    /// How long it took
    #[arg(long, value_name = "MS")]
    duration_ms: Option<f64>,
    /// What it cost
    #[arg(long, value_name = "USD")]
    cost_usd: Option<f64>,
    /// How many tools it called
    #[arg(long, value_name = "N")]
    tool_calls: Option<u32>,
    /// How many of those failed
    #[arg(long, value_name = "N")]
    tool_errors: Option<u32>,
    /// How often it was asked again
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// How many of its calls policy refused
    #[arg(long, value_name = "N")]
    policy_violations: Option<u32>,
    /// Whether its changes were undone
    #[arg(long, value_name = "BOOL", value_parser = boolean(), num_args = 0..=1, default_missing_value = "true")]
    rolled_back: Option<bool>,
}

impl Routing {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let call = match self {
            Self::Observe(observation) => Call::of("routing.observe", json!(observation)),
            Self::Stats(class) => Call::of("routing.stats", json!(class)),
            Self::Choose { class, model, run } => Call::of(
                "routing.choose",
                json!({"taskClass": class.task_class, "pinnedModel": model, "runId": run}),
            ),
        };
        call?.print(daemon).await
    }
}
