//! Raven Route: which model has done best at a class of task. It stores numbers, and no prompt.

mod score;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use odinn_assistant::tools::records::{reads, writes};
use odinn_core::{
    clock::Time,
    config::Section,
    error::{Error, Result},
};
use odinn_domains::{
    models::{Model, Providers},
    records::{Label, new_id},
};
use odinn_engine::runs::{Call, Extension, Keep, ModelNeed, ModelUse, Projection, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{SqliteConnection, SqlitePool};

use self::score::Stats;

const GENERAL: &str = "general";

/// For a duration or a cost, so that no sum of them overflows.
const MAX_AMOUNT: f64 = 1e12;

const RECORD: Projection = Projection {
    output: Keep::Bare(&["id", "model", "source", "score"]),
    drops_content: true,
    ..Projection::WHOLE
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RoutingSection {
    /// `auto` may take a conversation from a local provider to a remote one.
    allow_remote: bool,
}

impl Section for RoutingSection {
    const KEY: &str = "routing";
}

pub fn tools(readers: &SqlitePool) -> Vec<Tool> {
    vec![
        Tool::preparing(
            writes("routing.observe", "Notes how a model did in a run."),
            RECORD,
            check,
            store,
        ),
        Tool::querying(
            reads(
                "routing.stats",
                "Ranks the models that were observed, best first.",
            ),
            RECORD,
            readers,
            stats,
        ),
        Tool::querying(
            reads(
                "routing.choose",
                "Names the best model for a class of task.",
            ),
            RECORD,
            readers,
            choose,
        ),
    ]
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Observation {
    run_id: String,
    provider_id: String,
    model_id: String,
    /// `general` by default.
    task_class: Option<String>,
    #[serde(flatten)]
    outcome: ObservedOutcome,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "ObservedOutcome")]
struct ObservedOutcome {
    verified: bool,
    partially_verified: bool,
    duration_ms: f64,
    cost_usd: Option<f64>,
    tool_calls: u32,
    tool_errors: u32,
    retries: u32,
    policy_violations: u32,
    rolled_back: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Observed {
    id: String,
    #[serde(flatten)]
    observation: Observation,
    created_at: Time,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Class {
    /// `general` by default.
    task_class: Option<Label>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Need {
    #[serde(flatten)]
    class: Class,
    /// It is the answer, whatever was observed.
    pinned_model: Option<Label>,
    run_id: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ModelChoice")]
struct Choice {
    model: String,
    task_class: String,
    run_id: Option<Label>,
    /// `darwin`, or `pinned`.
    source: &'static str,
    /// Less its penalty.
    score: Option<f64>,
    explanation: String,
    candidates: Vec<Stats>,
}

async fn check(call: Call, mut observation: Observation) -> Result<Observation> {
    let Observation {
        run_id,
        provider_id,
        model_id,
        task_class,
        outcome,
    } = &mut observation;
    let task_class = task_class.get_or_insert_with(|| GENERAL.into());
    for (field, label) in [
        ("providerId", provider_id),
        ("modelId", model_id),
        ("taskClass", task_class),
    ] {
        odinn_engine::runs::check_label(field, label)?;
    }
    for (field, amount) in [
        ("durationMs", outcome.duration_ms),
        ("costUsd", outcome.cost_usd.unwrap_or(0.0)),
    ] {
        if !(0.0..=MAX_AMOUNT).contains(&amount) {
            return Err(Error::invalid_field(
                field,
                format_args!("expected a number from 0 to {MAX_AMOUNT:e}"),
            ));
        }
    }
    call.executor.audit.run(run_id).await?;
    Ok(observation)
}

async fn store(db: &mut SqliteConnection, observation: Observation) -> Result<Observed> {
    let Observation {
        run_id,
        provider_id,
        model_id,
        task_class,
        outcome,
    } = &observation;
    sqlx::query("INSERT INTO observations (run_id, task_class, provider_id, model_id, verified, partially_verified,
         reliable, compliant, rollback_free, duration_ms, cost_usd)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(run_id)
        .bind(task_class.as_deref().unwrap_or(GENERAL))
        .bind(provider_id)
        .bind(model_id)
        .bind(outcome.verified)
        .bind(outcome.partially_verified)
        .bind(outcome.tool_errors == 0)
        .bind(outcome.policy_violations == 0)
        .bind(!outcome.rolled_back)
        .bind(outcome.duration_ms)
        .bind(outcome.cost_usd)
        .execute(db)
        .await?;
    Ok(Observed {
        id: new_id("obs"),
        observation,
        created_at: Time::now(),
    })
}

async fn means(db: &mut SqliteConnection, task_class: Option<&str>) -> Result<Vec<Stats>> {
    let rows = sqlx::query_as(
        "SELECT provider_id, model_id, observations, verified / n AS verified,
         partially_verified / n AS partially_verified,
            reliable / n AS reliability, compliant / n AS compliance, rollback_free / n AS rollback_free,
            duration_ms / n AS duration, cost_usd / nullif(priced, 0) AS cost
         FROM (SELECT *, observations * 1.0 AS n FROM observation_totals WHERE task_class = ?)",
    );
    Ok(rows
        .bind(task_class.unwrap_or(GENERAL))
        .fetch_all(db)
        .await?)
}

async fn stats(db: &mut SqliteConnection, Class { task_class }: Class) -> Result<Vec<Stats>> {
    means(db, task_class.as_deref()).await.map(score::rank)
}

async fn choose(
    db: &mut SqliteConnection,
    Need {
        class,
        pinned_model,
        run_id,
    }: Need,
) -> Result<Choice> {
    let task_class = Label::or(class.task_class.clone(), GENERAL);
    let candidates = stats(db, class).await?;
    let (model, source, score, explanation) = match (pinned_model, candidates.first()) {
        (Some(pinned), _) => (pinned.into(), "pinned", None, "the caller chose it".into()),
        (None, Some(best)) => {
            let why = format!(
                "it ranks first of {}, on {} observations",
                candidates.len(),
                best.observations
            );
            (best.id(), "darwin", Some(best.adjusted()), why)
        }
        (None, None) => {
            return Err(Error::invalid(
                "MODEL_ROUTING_UNAVAILABLE: no model was observed at this class of task",
            )
            .hint("Use some models first, or run `odinn routing observe`."));
        }
    };
    Ok(Choice {
        model,
        task_class,
        run_id,
        source,
        score,
        explanation,
        candidates,
    })
}

pub struct Router;

impl Extension for Router {
    fn choose_model<'a>(
        &self,
        call: &'a Call,
        need: &'a ModelNeed<'a>,
    ) -> Option<BoxFuture<'a, Result<Model<'a>>>> {
        Some(Box::pin(async move {
            let eligible = eligible(call, need.last_provider);
            let mut observed = means(
                &mut *call.executor.readers.acquire().await?,
                need.task_class,
            )
            .await?;
            let configured = |stats: &Stats| {
                eligible
                    .iter()
                    .copied()
                    .find(|model| model.to_string() == stats.id())
            };
            observed.retain(|stats| configured(stats).is_some());
            let best = score::rank(observed)
                .first()
                .and_then(configured)
                .or(eligible.first().copied());
            best.map_or_else(|| Model::choose(&call.settings, None), Ok)
        }))
    }

    fn note_model_use(&self, call: &Call, used: &ModelUse<'_>) {
        let observation = Arc::new(Observation {
            run_id: call.id.to_string(),
            provider_id: used.model.provider.name.clone(),
            model_id: used.model.name.into(),
            task_class: used.task_class.map(Into::into),
            outcome: ObservedOutcome {
                partially_verified: used.succeeded,
                tool_errors: (!used.succeeded).into(),
                duration_ms: used.duration_ms as f64,
                cost_usd: used
                    .usage
                    .and_then(|usage| usage.cost_usd)
                    .map(|usd| usd.clamp(0.0, MAX_AMOUNT)),
                ..ObservedOutcome::default()
            },
        });
        call.intent.write_with_outcome(move |db| {
            let observation = Observation::clone(&observation);
            Box::pin(async { store(db, observation).await.map(drop) })
        });
    }
}

/// A conversation that has begun stays on this machine, unless it is known to have left it already.
fn eligible<'a>(call: &'a Call, last_provider: Option<&str>) -> Vec<Model<'a>> {
    let providers = call.settings.get::<Providers>();
    let is_remote = |name: &str| {
        providers
            .0
            .iter()
            .any(|provider| provider.name == name && !provider.is_local())
    };
    let stays = !call.settings.get::<RoutingSection>().allow_remote
        && last_provider.is_some_and(|name| !is_remote(name))
        && providers.models().any(|model| model.provider.is_local());
    providers
        .models()
        .filter(|model| !stays || model.provider.is_local())
        .collect()
}
