//! Worldtree Paths: a few plans, each tried in a copy of the workspace, of which one may be kept.

mod copies;
mod table;

use std::sync::Arc;

use odinn_assistant::tools::{
    changes::change_context,
    records::{reads, writes},
};
use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
    text,
};
use odinn_domains::{
    experimental::Experimental,
    files::changes::{Changes, copy::Adopt},
    records::{Label, ShortText, new_id},
};
use odinn_engine::{
    gate::{Declaration, Safety, Switch},
    plans::Plan,
    runs::{Call, Keep, Projection, Tool},
};
use odinn_proto::replies::{Conflict, LeftOut};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::table::{Candidate, Status, Tally};
use crate::extensions::proof::{self, Contract};

const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Experimental>().counterfactual,
    hint: "Run `odinn experimental enable counterfactual --confirm-impact`.",
};

const RECORD: Projection = Projection {
    input: Keep::Only(&["sourceRunId", "sourceStepId", "groupId", "runId", "apply"]),
    output: Keep::Bare(&["groupId", "runId", "applied", "checkpointId"]),
    drops_content: true,
};

pub fn tools(changes: &Arc<Changes>) -> Vec<Tool> {
    let switched = |declaration| Declaration {
        switch: SWITCH,
        ..declaration
    };
    let executing = Declaration {
        safety: Safety::HOST,
        needs_operator: true,
        ..writes("counterfactual.execute", "Runs each plan in its copy.")
    };
    vec![
        Tool::acting(
            switched(writes(
                "counterfactual.create",
                "Copies the workspace for each plan.",
            )),
            RECORD,
            changes,
            |_, call, input| create(call, input),
        ),
        Tool::acting(switched(executing), RECORD, changes, |_, call, input| {
            execute(call, input)
        }),
        Tool::reading(
            switched(reads("counterfactual.compare", "Says how each plan did.")),
            RECORD,
            compare,
        ),
        Tool::acting(
            switched(writes(
                "counterfactual.select",
                "Makes one plan's changes in the workspace.",
            )),
            RECORD,
            changes,
            select,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Fork {
    source_run_id: String,
    /// A label for the record.
    #[serde(rename = "sourceStepId")]
    _source_step_id: Label,
    /// 1 to 4.
    plans: Vec<Alternative>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alternative {
    /// It names a folder: a letter or digit, then up to 63 letters, digits, `_` and `-`.
    id: String,
    title: ShortText,
    summary: ShortText,
    /// 1 to 32.
    tasks: Vec<Task>,
    /// Its `id` and `runId` are filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    contract: Option<Object>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "AlternativeTask")]
struct Task {
    tool: String,
    #[serde(default)]
    input: Object,
    /// The plan is refused if the tool could change anything.
    #[serde(default, skip_serializing_if = "json::is_false")]
    read_only: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfGroup {
    group_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Group {
    group_id: String,
    candidates: Vec<Candidate>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Execution {
    group_id: String,
    results: Vec<Tried>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Tried {
    run_id: String,
    plan_id: String,
    status: Status,
    #[serde(skip_serializing_if = "Value::is_null")]
    tasks: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    proof: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Selection {
    group_id: String,
    run_id: String,
    /// Without it, the reply is a preview.
    #[serde(default)]
    apply: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Selected {
    group_id: String,
    run_id: String,
    applied: bool,
    actions: Value,
    conflicts: Vec<Conflict>,
    /// What was changed in the copy, and cannot come back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<LeftOut>,
    /// What to restore, to undo it.
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint_id: Option<String>,
}

impl Alternative {
    fn contract_for(&self, run_id: &str) -> Option<Value> {
        let mut contract = Value::from(self.contract.clone()?);
        contract["id"] = format!("{run_id}:contract").into();
        contract["runId"] = run_id.into();
        Some(contract)
    }

    fn check(&self, call: &Call, earlier: &[Self]) -> Result<()> {
        // Some file systems ignore case.
        if !text::is_name(&self.id, "_-", 1..=64)
            || earlier
                .iter()
                .any(|other| other.id.eq_ignore_ascii_case(&self.id))
        {
            return Err(Error::invalid_field(
                "id",
                "expected one of its own, of up to 64 letters, digits, _ and -",
            ));
        }
        if !(1..=32).contains(&self.tasks.len()) {
            return Err(Error::invalid_field("tasks", "expected 1 to 32"));
        }
        for (
            index,
            Task {
                tool,
                read_only,
                input,
            },
        ) in self.tasks.iter().enumerate()
        {
            let invalid = |reason| Error::invalid_field(&format!("tasks[{index}].tool"), reason);
            let tool = call
                .executor
                .registry
                .declaration(tool)
                .ok_or_else(|| invalid("there is no such tool"))?;
            let mut paths = ["path", "to"]
                .into_iter()
                .filter_map(|field| input.get(field)?.as_str());
            if !tool.safety.is_pure() && paths.any(copies::leaves_out) {
                return Err(invalid(
                    "it would change a folder that is not copied, so the change could not be kept",
                ));
            }
            if *read_only && !tool.safety.is_pure() {
                return Err(invalid("the task is readOnly, and this tool makes changes"));
            }
        }
        let contract = self
            .contract_for("run")
            .map(|contract| json::decode_field::<Contract>("contract", &contract))
            .transpose()?;
        contract.map_or(Ok(()), |contract| contract.assertions("contract").map(drop))
    }
}

async fn create(
    call: Call,
    Fork {
        source_run_id,
        plans,
        ..
    }: Fork,
) -> Result<Group> {
    if !(1..=4).contains(&plans.len()) {
        return Err(Error::invalid_field("plans", "expected 1 to 4"));
    }
    for (index, plan) in plans.iter().enumerate() {
        plan.check(&call, &plans[..index])
            .map_err(|error| error.under(&format!("plans[{index}]")))?;
    }
    call.executor.audit.run(&source_run_id).await?;
    call.intent.declare(|_| Box::pin(async { Ok(()) })).await?;

    let group_id = new_id("group");
    let folders: Vec<_> = plans
        .iter()
        .map(|plan| table::copy_of(&group_id, plan))
        .collect();
    let copying = call.site.work(move |workspace| {
        let baselines = folders
            .iter()
            .map(|folder| Ok(json::to_string(&copies::make(workspace, folder)?)));
        Ok((
            workspace.path().to_owned(),
            baselines.collect::<Result<Vec<_>>>()?,
        ))
    });
    let (root, baselines) = call
        .cancel
        .run_until_cancelled(copying)
        .await
        .ok_or_else(Error::cancelled)??;

    let candidate = |plan: Alternative| Candidate {
        run_id: format!("{group_id}:{}", plan.id),
        status: Status::Created,
        workspace_root: root.join(table::copy_of(&group_id, &plan)),
        proof: Vec::new(),
        plan,
    };
    let candidates: Vec<_> = plans.into_iter().map(candidate).collect();
    let sealed: Vec<_> = candidates
        .iter()
        .zip(baselines)
        .map(|(one, baseline)| {
            (
                &one.run_id,
                call.key.seal_value(&one.run_id, &one.plan),
                baseline,
            )
        })
        .collect();
    let values = [
        group_id.clone(),
        root.to_string_lossy().into(),
        json::to_string(&sealed),
    ];
    call.intent.write_with_outcome(move |db| {
        let insert = sqlx::query(
            "INSERT INTO candidates (group_id, workspace, baseline, run_id, plan, status)
             SELECT ?, ?, value ->> 2, value ->> 0, value ->> 1, 'created' FROM json_each(?)",
        );
        let insert = values
            .clone()
            .into_iter()
            .fold(insert, |insert, value| insert.bind(value));
        Box::pin(async move { Ok(insert.execute(db).await.map(drop)?) })
    });
    Ok(Group {
        group_id,
        candidates,
    })
}

async fn execute(call: Call, OfGroup { group_id }: OfGroup) -> Result<Execution> {
    let candidates = table::group(&call, &group_id).await?;
    let id = group_id.clone();
    let mut results = Vec::new();
    call.intent
        .declare(|db| Box::pin(table::start(db, id)))
        .await?;
    for candidate in candidates {
        let run_id = candidate.run_id.clone();
        let plan_id = candidate.plan.id.clone();
        let mut tried = Tried {
            run_id: run_id.clone(),
            plan_id,
            status: Status::Failed,
            tasks: Value::Null,
            proof: Value::Null,
            error: None,
        };
        match attempt(&call, candidate, &mut tried).await {
            Ok(status) => tried.status = status,
            Err(error) => tried.error = Some(call.executor.secrets.redactor().describe(&error)),
        }
        let count = |status: &str| {
            json::items(&tried.proof["assertions"])
                .filter(|one| one["status"] == status)
                .count()
        };
        let tallies = ["passed", "failed"].map(|status| Tally {
            status: status.into(),
            count: count(status),
        });
        let status = tried.status;
        let tallies = tallies
            .into_iter()
            .filter(|tally| tally.count > 0)
            .collect();
        let settling = call.executor.audit.change(move |db| {
            Box::pin(async move { table::settle(db, run_id, status, tallies).await })
        });
        settling.await?;
        results.push(tried);
    }
    Ok(Execution { group_id, results })
}

async fn attempt(
    call: &Call,
    Candidate {
        run_id,
        plan,
        workspace_root,
        ..
    }: Candidate,
    tried: &mut Tried,
) -> Result<Status> {
    if call.cancel.is_cancelled() {
        return Err(Error::cancelled());
    }
    let mut proving = call.side_call(proof::RUN, Object::new());
    proving.request.caller.workspace = Some(workspace_root);
    let steps: Plan = json::decode_field("plan", &json!({"id": run_id, "steps": plan.tasks}))?;
    let done = steps
        .check(proving.request.caller.clone())?
        .run(&call.executor)
        .await?;
    tried.tasks = json::to_value(&done)["steps"].take();
    if done.has_conflict() {
        return Err(Error::conflict(
            "a task met a conflict, and so changed nothing",
        ));
    }
    let Some(contract) = plan.contract_for(&run_id) else {
        return Ok(Status::CompletedUnverified);
    };
    // The operator who executes the group has started this proof.
    proving.request.caller.bounds.cannot_wait = false;
    proving.request.input.insert("contract".into(), contract);
    tried.proof = call.executor.attempt(proving).await?.into_result()?.output;
    Ok(if tried.proof["passed"] == true {
        Status::Verified
    } else {
        Status::Failed
    })
}

async fn compare(call: Call, OfGroup { group_id }: OfGroup) -> Result<Group> {
    Ok(Group {
        candidates: table::group(&call, &group_id).await?,
        group_id,
    })
}

async fn select(
    changes: Arc<Changes>,
    call: Call,
    Selection {
        group_id,
        run_id,
        apply,
    }: Selection,
) -> Result<Selected> {
    let chosen = table::group(&call, &group_id)
        .await?
        .into_iter()
        .find(|candidate| candidate.run_id == run_id);
    let chosen = chosen.ok_or_else(|| Error::not_found("candidate", &run_id))?;
    if !matches!(
        chosen.status,
        Status::Verified | Status::CompletedUnverified
    ) {
        let cause = format!("the candidate is {}", json::word(&chosen.status));
        return Err(Error::conflict(cause).hint("Select one that has finished without failing."));
    }
    let folder = table::copy_of(&group_id, &chosen.plan);
    let baseline = table::baseline(&call, &run_id).await?;
    let found = call
        .site
        .work(move |workspace| copies::differences(workspace, &folder, baseline))
        .await?;
    let adopt = Adopt {
        rules: &copies::RULES,
        edits: found.edits,
        merges: false,
        apply,
        commit_message: None,
    };
    let report = changes.propose(change_context(call), adopt).await?;
    if let Some(conflict) = report.outcome.conflicts.first().filter(|_| apply) {
        return Err(Error::conflict("nothing was changed")
            .about(format_args!("{}: {}", conflict.path, conflict.message))
            .hint("Set that aside, or try the plan again."));
    }
    Ok(Selected {
        group_id,
        run_id,
        applied: apply,
        actions: json::to_value(&report.entries),
        conflicts: report.outcome.conflicts,
        left_out: found.left_out,
        checkpoint_id: report.outcome.checkpoint_id,
    })
}
