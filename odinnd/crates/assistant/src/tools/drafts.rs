//! Reviewing drafts. No model is offered any of these.

use std::sync::Arc;

use odinn_core::{
    audit::Subject,
    error::{Error, Kind, Result},
    json::{self, Nothing, Text},
    text,
};
use odinn_domains::{
    drafts::{self, HeldDraft, table},
    files::changes::{
        ChangeContext, Changes,
        copy::{Adopt, Edit},
    },
};
use odinn_engine::{
    approvals,
    gate::{Capability, Declaration, Policy, Safety},
    runs::{Assessed, Assessment, CHILD_ACTOR, Call, Explanation, Keep, Projection, Tool},
};
use odinn_proto::replies::{ChangeOutcome, Draft, DraftReview};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Domains, changes::change_context, git};

pub const APPLY: &str = "draft.apply";
const MAX_NOTE_CHARS: usize = 2000;
const MAX_NAMED_CONFLICTS: usize = 20;

const RECORD: Projection = Projection {
    input: Keep::Only(&["draftId", "digest"]),
    output: Keep::Bare(&[
        "draftId",
        "applied",
        "remaining",
        "checkpointId",
        "manifestDigest",
        "commitId",
    ]),
    drops_content: true,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfDraft {
    draft_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Acceptance {
    draft_id: String,
    /// Only these files and folders. The rest stays in the draft.
    paths: Option<Vec<String>>,
    /// From `draft.show`. If the draft has changed since, nothing is applied.
    digest: Option<String>,
    /// Also commit the files, with this message. It needs `git.write`.
    commit_message: Option<Text<65_536>>,
}

#[derive(Serialize, JsonSchema)]
struct DraftList {
    /// Latest first.
    drafts: Vec<Draft>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DraftApplied {
    draft_id: String,
    workspace: String,
    applied: Vec<String>,
    /// How many paths the draft still changes. With none, it is gone.
    remaining: usize,
    #[serde(flatten)]
    outcome: ChangeOutcome,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DraftDiscarded {
    draft_id: String,
    discarded: bool,
}

pub fn tools(Domains { changes, .. }: &Domains) -> Vec<Tool> {
    let reads = |name, description| {
        Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT])
    };
    let writes = |name, description| Declaration {
        safety: Safety::REVIEW,
        ..Declaration::reading(name, description, &[Capability::WORKSPACE_MUTATE])
    };
    let applying = writes(
        APPLY,
        "Makes a draft's changes in its workspace: all that are chosen, or none.",
    );
    vec![
        Tool::reading(
            reads("draft.list", "Lists the drafts of every workspace."),
            RECORD,
            list,
        ),
        Tool::reading(
            reads(
                "draft.show",
                "Gives a draft's diff, file by file, and what led to it.",
            ),
            RECORD,
            show,
        ),
        Tool::acting(applying.with_paths(&["paths"]), RECORD, changes, apply)
            .explained(changes, |_, call, input| explain(call, input)),
        Tool::acting(
            writes("draft.discard", "Deletes a draft."),
            RECORD,
            changes,
            |_, call, input| discard(call, input),
        ),
    ]
}

async fn list(call: Call, _: Nothing) -> Result<DraftList> {
    let drafts = call
        .executor
        .drafts
        .list(&call.executor.audit, &call.site)
        .await?;
    Ok(DraftList { drafts })
}

async fn show(call: Call, OfDraft { draft_id }: OfDraft) -> Result<DraftReview> {
    review(&call, &hold(&call, &draft_id).await?).await
}

async fn hold(call: &Call, id: &str) -> Result<HeldDraft> {
    call.executor
        .drafts
        .hold(&call.executor.audit, &call.site, id)
        .await
}

async fn review(call: &Call, held: &HeldDraft) -> Result<DraftReview> {
    call.executor
        .drafts
        .review(&call.executor.audit, held, call.may_use(git::COMMIT))
        .await
}

impl Acceptance {
    /// Fails if it cannot be carried out as it was meant.
    fn edits(&self, call: &Call, held: &HeldDraft) -> Result<Vec<Edit>> {
        if [&self.digest, &call.approved]
            .into_iter()
            .flatten()
            .any(|shown| *shown != held.digest())
        {
            return Err(Error::conflict(
                "nothing was applied, as the draft has changed since it was shown",
            )
            .hint("Look at it again with `odinn draft show`."));
        }
        if self.commit_message.is_some() {
            require(call, git::COMMIT)?;
        }
        let edits = self
            .paths
            .as_ref()
            .map_or_else(|| Ok(held.edits.clone()), |paths| held.chosen(paths))?;
        if edits.is_empty() {
            return Err(Error::invalid("there is no change to apply")
                .hint("`odinn draft show` lists the draft's files."));
        }
        Ok(edits)
    }
}

/// Fails unless policy lets the tool `name` be called.
pub fn require(call: &Call, name: &str) -> Result<()> {
    let tool = call.executor.registry.get(name)?.declaration;
    let permitted = call.settings.get::<Policy>().permits(tool);
    permitted
        .map_err(|denial| Error::new(Kind::Policy, denial.reason(name)).hint(denial.next_action()))
}

async fn explain(call: Call, acceptance: Acceptance) -> Result<Explanation> {
    let held = hold(&call, &acceptance.draft_id).await?;
    let edits = acceptance.edits(&call, &held)?;
    let review = review(&call, &held).await?;
    let diff = Edit::diff(&edits)?;
    let extent = match edits.as_slice() {
        [only] => only.entry.path.clone(),
        several => format!("{} paths", several.len()),
    };
    let warning = "It conflicts with your own changes. Send it back with `odinn draft revise`.";
    Ok(Explanation {
        summary: format!("apply a draft that changes {extent}"),
        binding: Some(review.digest),
        warning: (!review.conflicts.is_empty()).then(|| warning.into()),
        account: Some(review.account).filter(|account| !account.is_empty()),
        diff: Some(diff.text),
        is_diff_escaped: diff.is_escaped,
        in_diff: vec!["paths".into(), "digest".into()],
        effect: json::to_object(&json!({"draft": {
        "digest": held.digest(),
        "sessionId": review.draft.session_id,
        "summary": review.draft.summary,
        "commands": review.commands,
        "leftOut": review.left_out,
        "canCommit": review.can_commit,
        }})),
        is_harmless: false,
    })
}

async fn apply(
    changes: Arc<Changes>,
    call: Call,
    acceptance: Acceptance,
) -> Result<Assessed<DraftApplied>> {
    let held = Arc::new(hold(&call, &acceptance.draft_id).await?);
    let edits = acceptance.edits(&call, &held)?;
    let applied: Vec<_> = edits.iter().map(|edit| edit.entry.path.clone()).collect();
    held.give_up_copy()?;

    let adopt = Adopt {
        rules: &drafts::RULES,
        edits,
        merges: true,
        apply: true,
        commit_message: acceptance.commit_message.map(Into::into),
    };
    // What was approved is the draft. How it merges with later work is settled only now.
    let context = ChangeContext {
        site: held.site.clone(),
        approved: None,
        ..change_context(call.clone())
    };
    let outcome = changes.propose(context, adopt).await?.outcome;
    if !outcome.conflicts.is_empty() {
        return Err(in_conflict(&outcome, &acceptance.draft_id));
    }

    let output = DraftApplied {
        draft_id: acceptance.draft_id,
        workspace: held.draft.workspace.clone(),
        remaining: held.edits.len() - applied.len(),
        applied: applied.clone(),
        outcome,
    };
    // If this fails, the question finds the draft changed or gone.
    withdraw_question(&call, &output.draft_id, "the draft was applied")
        .await
        .ok();
    let part = if output.remaining == 0 {
        "your draft".into()
    } else {
        format!("only this of your draft: {}", applied.join(", "))
    };
    tell_model(&call, &held.draft, "applied", &part).await;
    call.intent.write_with_outcome(move |db| {
        let held = held.clone();
        let applied = applied.clone();
        Box::pin(async move { table::take_out(db, &held.draft.id, &applied).await })
    });
    let assessment = Assessment {
        checkpoint_id: output.outcome.checkpoint_id.clone(),
        ..Assessment::default()
    };
    Ok(Assessed { output, assessment })
}

fn in_conflict(ChangeOutcome { conflicts, .. }: &ChangeOutcome, id: &str) -> Error {
    let mut paths: Vec<_> = conflicts
        .iter()
        .take(MAX_NAMED_CONFLICTS)
        .map(|conflict| conflict.path.clone())
        .collect();
    paths.extend(
        (conflicts.len() > paths.len())
            .then(|| format!("and {} more", conflicts.len() - MAX_NAMED_CONFLICTS)),
    );
    Error::conflict("nothing was applied, as the draft conflicts with your own changes")
        .about(paths.join(", "))
        .hint(format!("Both are kept. Have the model merge them with `odinn draft revise {id}`, or apply the other files."))
}

async fn discard(call: Call, OfDraft { draft_id }: OfDraft) -> Result<DraftDiscarded> {
    let discarding =
        call.executor
            .drafts
            .hold_to_discard(&call.executor.audit, &call.site, &draft_id);
    let (draft, turn) = discarding.await?;
    withdraw_question(&call, &draft_id, "the draft was discarded").await?;
    tell_model(&call, &draft, "discarded", "your draft").await;
    let id = draft_id.clone();
    call.intent.write_with_outcome(move |db| {
        let _held = &turn;
        let id = id.clone();
        Box::pin(async move { table::delete(db, &id).await })
    });
    Ok(DraftDiscarded {
        draft_id,
        discarded: true,
    })
}

/// Or its next turn would not know which of its edits are there. Policy may withhold this.
async fn tell_model(call: &Call, draft: &Draft, verb: &str, what: &str) {
    let Some(session_id) = &draft.session_id else {
        return;
    };
    let start = text::first_chars(what, MAX_NOTE_CHARS);
    let rest = if start.len() < what.len() {
        "… and more"
    } else {
        ""
    };
    let note = json!({
        "sessionId": session_id,
        "content": format!("(I {verb} {start}{rest}.)"),
        "externalId": format!("{verb}:{}", call.id),
    });
    let attempt = call.side_call("session.message", json::to_object(&note));
    call.executor.attempt(attempt).await.ok();
}

/// Unless it is being answered at this moment.
pub async fn withdraw_question(call: &Call, draft_id: &str, cause: &'static str) -> Result<()> {
    let id = draft_id.to_owned();
    let withdrawing = call.executor.audit.transact(move |db| {
        Box::pin(async move {
            let Some(run_id) = table::review_run_id(db, &id).await? else {
                return Ok(((), Vec::new()));
            };
            let review = Subject::of_run(&run_id, CHILD_ACTOR, APPLY);
            Ok(((), approvals::withdraw(db, &review, cause).await?))
        })
    });
    withdrawing.await
}
