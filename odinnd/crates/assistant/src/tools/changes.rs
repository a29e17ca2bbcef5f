//! Changing files, and going back. What is written reaches the record only as a digest.

use super::set_default;
use std::sync::Arc;

use odinn_core::json::Object;
use odinn_domains::files::changes::{
    ChangeContext, ChangeReport, Changes, Forecast, Mutate, Patch, Proposal, Restore, Rewind,
    TakeSnapshot, Undo,
};
use odinn_engine::{
    gate::{Capability, Declaration, Safety},
    runs::{
        Assessed, Call, Explanation, Input, Keep, Offer, Projection,
        Rule::{Digest, Drop, Each, Known},
        Tool,
    },
};
use odinn_proto::replies::Assessment;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Domains;

const TEXT_FIELDS: [&str; 4] = ["content", "find", "replace", "patches"];

const RECORD: Projection = Projection {
    input: Keep::AllBut(&[
        Known(&[
            "operation",
            "path",
            "mode",
            "from",
            "to",
            "recursive",
            "replaceAll",
            "wholeWord",
            "glob",
            "folder",
            "apply",
            "maxBytes",
            "maxFiles",
            "expected",
            "patches",
            "paths",
            "stepId",
            "checkpointId",
            "checkpointManifestDigest",
            "snapshotId",
            "runId",
            "last",
            "manifestDigest",
        ]),
        Digest("content"),
        Digest("find"),
        Digest("replace"),
        Each(
            "expected",
            &[Known(&["exists", "type", "digest", "bytes", "mode"])],
        ),
        Each(
            "patches",
            &[
                Known(&["replaceAll", "occurrence"]),
                Digest("find"),
                Digest("replace"),
            ],
        ),
    ]),
    output: Keep::AllBut(&[Drop("diff"), Each("conflicts", &[Drop("nearest")])]),
    drops_content: false,
};

pub fn tools(Domains { changes, .. }: &Domains) -> Vec<Tool> {
    let create = &[Capability::RESTORE_CREATE];
    let apply = &[Capability::RESTORE_APPLY];
    let listed = changes.clone();
    vec![
        tool::<Mutate>(
            changes,
            "workspace.mutate",
            "Writes a whole new file, makes a folder, or renames, moves or removes either. It \
             does not edit.",
            &[Capability::WORKSPACE_MUTATE],
            &["path", "from", "to"],
        )
        .offered(
            offer(&["operation", "path", "content", "to"])
                .hinting(&[
                    ("content", "For write: all the text"),
                    ("to", "For move: the new path"),
                ])
                .everyday(4, "create, rename or delete a file")
                .completed_by(as_mutation),
        ),
        tool::<Patch>(
            changes,
            "workspace.patch",
            "Edits a file, or many at once, by replacing exact text.",
            &[Capability::WORKSPACE_PATCH],
            &["path"],
        )
        .offered(
            offer(&[
                "path",
                "find",
                "replace",
                "replaceAll",
                "patches",
                "glob",
                "wholeWord",
            ])
            .hinting(&[
                ("find", "The old text exactly, without line numbers"),
                ("patches", "Several edits, in place of find"),
                ("glob", "To edit all such files in the folder at path"),
            ])
            .everyday(3, "change text in a file")
            .completed_by(as_patch),
        ),
        tool::<Restore<false>>(
            changes,
            "restore.create",
            "Previews the undoing of one change.",
            create,
            &[],
        ),
        tool::<Restore<true>>(
            changes,
            "restore.apply",
            "Undoes one change, unless that would overwrite later work.",
            apply,
            &[],
        ),
        tool::<Undo>(
            changes,
            "restore.undo",
            "Undoes the latest changes or a run's, unless that would overwrite later work.",
            apply,
            &[],
        ),
        tool::<TakeSnapshot>(
            changes,
            "snapshot.create",
            "Keeps a copy of files and folders.",
            create,
            &["paths"],
        ),
        tool::<Rewind>(
            changes,
            "snapshot.restore",
            "Makes files and folders as a snapshot has them, overwriting later work.",
            apply,
            &[],
        ),
        Tool::reading(
            Declaration::reading(
                "restore.list",
                "Lists the workspace's changes and snapshots.",
                create,
            ),
            Projection {
                output: Keep::Bare(&[]),
                drops_content: true,
                ..Projection::WHOLE
            },
            move |call, listing| {
                let changes = listed.clone();
                async move { changes.list(&call.site.root, listing).await }
            },
        ),
    ]
}

fn tool<P: Proposal<Report: Serialize + JsonSchema> + Input>(
    changes: &Arc<Changes>,
    name: &'static str,
    description: &'static str,
    capabilities: &'static [Capability],
    paths: &'static [&'static str],
) -> Tool {
    let declaration = Declaration {
        safety: Safety::WRITE,
        changes_files: true,
        ..Declaration::reading(name, description, capabilities)
            .with_paths(paths)
            .in_any_folder()
    };
    proposing::<P>(changes, declaration, RECORD)
}

/// A tool whose input is a proposal. In a draft, where nothing of the owner's changes, it asks
/// nothing.
pub(super) fn proposing<P: Proposal<Report: Serialize + JsonSchema> + Input>(
    changes: &Arc<Changes>,
    declaration: Declaration,
    record: Projection,
) -> Tool {
    let verb = if declaration.changes_files {
        "change"
    } else {
        "commit"
    };
    let propose = async |changes: Arc<Changes>, call: Call, proposal: P| {
        changes
            .propose(change_context(call), proposal)
            .await
            .map(assessed)
    };
    let explain = move |changes: Arc<Changes>, call: Call, proposal: P| async move {
        let Forecast {
            digest,
            altered,
            diff,
            warning,
        } = changes.foresee(&call.site, proposal).await?;
        let summary = match altered.as_slice() {
            [] => format!("{verb} no file"),
            [path] => format!("{verb} {path}"),
            [first, others @ ..] => format!("{verb} {first} and {} more", others.len()),
        };
        Ok(Explanation {
            summary,
            binding: Some(digest),
            warning,
            diff: Some(diff.text),
            is_diff_escaped: diff.is_escaped,
            in_diff: TEXT_FIELDS
                .into_iter()
                .filter(|_| !altered.is_empty())
                .map(Into::into)
                .collect(),
            is_harmless: altered.is_empty() || call.draft.is_some(),
            ..Explanation::default()
        })
    };
    Tool::acting(declaration, record, changes, propose).explained(changes, explain)
}

fn assessed<R: ChangeReport>(report: R) -> Assessed<R> {
    let assessment = Assessment {
        conflict: report
            .conflicts()
            .first()
            .map(|conflict| conflict.message.clone()),
        checkpoint_id: report.checkpoint_id().map(Into::into),
        ..Assessment::default()
    };
    Assessed {
        output: report,
        assessment,
    }
}

pub fn change_context(call: Call) -> ChangeContext {
    let root_run_id = call.root_id();
    let may_quote = call.may_use("workspace.readText");
    let Call {
        id,
        site,
        settings,
        intent,
        approved,
        ..
    } = call;
    ChangeContext {
        run_id: id.to_string(),
        root_run_id,
        site,
        intent,
        retention: *settings.get(),
        approved,
        may_quote,
    }
}

fn offer(fields: &'static [&'static str]) -> Offer {
    Offer::of(fields).viewed_by(what_came_of_it)
}

/// The report says `ok` of a conflict too, which a model takes for a change that was made.
fn what_came_of_it(report: &mut Value) {
    // After a restart, a notice stands in its place.
    if report["status"].is_null() {
        return;
    }
    let mut view = json!({"ok": report["status"] != "conflict", "status": report["status"]});
    if view["ok"] == false {
        view["notice"] = "Nothing was changed. Read the file before you try again.".into();
        view["conflicts"] = report["conflicts"].take();
    } else if report["applied"] == true {
        view = json!({
            "ok": true,
            "applied": true,
            "changed": report["coveredPaths"] });
        if let Some(id) = report.get("checkpointId") {
            view["checkpointId"] = id.clone();
        }
    } else {
        view["notice"] = "This was a preview, and nothing was changed.".into();
    }
    *report = view;
}

/// Models name an operation by the owner's word for it. And since every other operation calls its
/// object `path`, they do that for a move too.
fn as_mutation(input: &mut Object) {
    in_earnest(input);
    let operation = match input.get("operation").and_then(Value::as_str) {
        Some("create") if input.contains_key("content") => "write",
        Some("delete") => "remove",
        Some("move" | "rename") => "move",
        _ => return,
    };
    input.insert("operation".into(), operation.into());
    if operation == "move"
        && let Some(path) = input.get("path").cloned()
    {
        set_default(input, "from", path);
    }
}

/// Its arguments show which operation a model means.
fn as_patch(input: &mut Object) {
    in_earnest(input);
    if input.contains_key("glob") {
        set_default(input, "path", ".");
    }
    let is_list = input
        .get("patches")
        .is_some_and(|patches| patches[0].is_object());
    set_default(
        input,
        "operation",
        if is_list { "applyPatch" } else { "edit" },
    );
}

/// A model that forgot `apply` would take its preview for the change.
fn in_earnest(input: &mut Object) {
    set_default(input, "apply", true);
}
