//! Runemark: only assertions that pass verify a run. What a model says never does.

mod checks;
mod contract;

use std::sync::Arc;

use odinn_assistant::tools::records::reads;
use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    config::Section,
    error::{Error, Result},
    json::{self, Object},
    store::decode,
};
use odinn_engine::{
    gate::{Declaration, Safety},
    runs::{Call, Keep, Projection, RunId, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{SqliteConnection, SqlitePool};

pub use self::contract::Contract;
use self::{checks::Finding, contract::Assertion};

pub const RUN: &str = "proof.run";

const RECORD: Projection = Projection {
    input: Keep::Only(&["runId"]),
    output: Keep::Bare(&["valid", "contractId", "runId", "status"]),
    drops_content: true,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProofSection {
    /// Each is a whole command line, word by word.
    allowed_commands: Vec<Vec<String>>,
    include_raw_evidence: bool,
}

impl Section for ProofSection {
    const KEY: &str = "proof";
}

pub fn tools(readers: &SqlitePool) -> Vec<Tool> {
    // An allowed command may run whatever the workspace holds, on the host.
    let running = Declaration {
        safety: Safety::HOST,
        needs_operator: true,
        ..reads(RUN, "Checks a contract's assertions about a run.")
    };
    vec![
        Tool::reading(
            reads("proof.validate", "Checks that a contract is well formed."),
            RECORD,
            validate,
        ),
        Tool::acting(running, RECORD, &Arc::new(()), |_, call, input| {
            run(call, input)
        })
        .patient(|_, _| Some(3_600_000)),
        Tool::querying(
            reads("proof.show", "Gives what was asserted of a run, and found."),
            RECORD,
            readers,
            show,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ContractInput {
    contract: Contract,
    /// If given, the contract must name the same.
    run_id: Option<RunId>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ValidContract")]
struct Valid {
    valid: bool,
    contract: Contract,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Proof {
    contract_id: RunId,
    run_id: RunId,
    /// `passed` or `failed`.
    status: &'static str,
    passed: bool,
    started_at: Time,
    completed_at: Time,
    assertions: Vec<Checked>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CheckedAssertion")]
struct Checked {
    id: String,
    r#type: String,
    status: String,
    passed: bool,
    message: String,
    expected: Value,
    actual: Object,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfRun {
    run_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Proofs {
    run_id: String,
    /// Of the latest 100 contracts, oldest first.
    assertions: Vec<Checked>,
}

fn status(passed: bool) -> &'static str {
    if passed { "passed" } else { "failed" }
}

async fn validate(_: Call, ContractInput { contract, .. }: ContractInput) -> Result<Valid> {
    contract.assertions("contract").map(|_| Valid {
        valid: true,
        contract,
    })
}

async fn run(call: Call, ContractInput { contract, run_id }: ContractInput) -> Result<Proof> {
    let assertions = contract.assertions("contract")?;
    if run_id.is_some_and(|named| named != contract.run_id) {
        return Err(Error::invalid_field(
            "contract.runId",
            "it names another run than the command does",
        ));
    }
    let target = call
        .executor
        .audit
        .run(contract.run_id.as_str())
        .await?
        .summary;
    if !target.status.is_final() {
        return Err(Error::conflict("the run has not ended yet").hint("Wait for it."));
    }
    let started_at = Time::now();
    let mut checked = Vec::new();
    begin(&call, &contract).await?;
    for assertion in assertions {
        checked.push(
            call.cancel
                .run_until_cancelled(check(&call, assertion))
                .await
                .ok_or_else(Error::cancelled)?,
        );
    }
    let passed = checked.iter().all(|assertion| assertion.passed);

    let id = contract.id.to_string();
    let results = json::to_string(&checked);
    let verdict = json!({
        "contractId": id,
        "passed": passed,
        "byRunId": call.id,
        "resultsDigest": call.key.digest(&results),
    });
    let standing = target.status;
    let message = target.message.clone();
    let event = Event::new(EventType::Judged, &target.subject(), &verdict).leaving(standing);
    call.intent
        .add_event(message.into_iter().fold(event, Event::saying));
    call.intent.write_with_outcome(move |db| {
        let end = sqlx::query("UPDATE proofs SET passed = ?, results = ? WHERE contract_id = ?")
            .bind(passed)
            .bind(results.clone())
            .bind(id.clone());
        Box::pin(async move { Ok(end.execute(db).await.map(drop)?) })
    });
    let Contract {
        id: contract_id,
        run_id,
        ..
    } = contract;
    Ok(Proof {
        contract_id,
        run_id,
        status: status(passed),
        passed,
        started_at,
        completed_at: Time::now(),
        assertions: checked,
    })
}

/// Takes the contract's id, in the commit that says that the proof has started.
async fn begin(call: &Call, contract: &Contract) -> Result<()> {
    let mut redacted = json::to_value(contract);
    call.executor
        .secrets
        .redactor()
        .redact_within(&mut redacted);
    let insert = sqlx::query(
        "INSERT INTO proofs (contract_id, run_id, contract) VALUES (?, ?, ?)
         ON CONFLICT DO NOTHING",
    )
    .bind(contract.id.to_string())
    .bind(contract.run_id.to_string())
    .bind(redacted.to_string());
    let declaring = call.intent.declare(|db| {
        Box::pin(async move {
            match insert.execute(db).await?.rows_affected() {
                0 => Err(Error::conflict("a contract with this id has been run")
                    .hint("Give it a new id.")),
                _ => Ok(()),
            }
        })
    });
    declaring.await
}

async fn check(
    call: &Call,
    Assertion {
        id,
        kind,
        mut expected,
        check,
    }: Assertion,
) -> Checked {
    let redactor = call.executor.secrets.redactor();
    let unknown = |error| Finding {
        fault: Some(redactor.describe(&error)),
        ..Finding::default()
    };
    let Finding { actual, fault } = checks::run(call, check).await.unwrap_or_else(unknown);
    redactor.redact_within(&mut expected);
    let passed = fault.is_none();
    let message = fault.unwrap_or_else(|| "it holds".into());
    Checked {
        id,
        r#type: kind,
        status: status(passed).into(),
        passed,
        message,
        expected,
        actual,
    }
}

async fn show(db: &mut SqliteConnection, OfRun { run_id }: OfRun) -> Result<Proofs> {
    let rows = sqlx::query_scalar(
        "SELECT json_group_array(json(value)) FROM (SELECT * FROM (
            SELECT seq, results FROM proofs WHERE run_id = ?1 ORDER BY seq DESC LIMIT 100)
            ORDER BY seq), json_each(results)
         HAVING count(*) > 0 OR ?1 IN (SELECT id FROM runs)",
    )
    .bind(&run_id)
    .fetch_optional(db)
    .await?
    .ok_or_else(|| Error::not_found("run", &run_id))?;
    Ok(Proofs {
        assertions: decode(rows)?,
        run_id,
    })
}

/// The contract that was last run on it, and the results, as they are stored.
pub async fn latest(readers: &SqlitePool, run_id: &str) -> Result<Option<(String, String)>> {
    let row = sqlx::query_as(
        "SELECT contract, results FROM proofs WHERE run_id = ? AND passed IS NOT NULL
         ORDER BY seq DESC",
    );
    Ok(row.bind(run_id).fetch_optional(readers).await?)
}
