//! Keeping whole folders as they are, and making them so again. Unlike a restore, a rewind
//! overwrites later work.

use odinn_core::{
    error::{Error, Result},
    json::{self, Text},
};
use odinn_proto::replies::Conflict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    plan::{self, Budget, ChangePlan, Planner, Snapshot, Tree},
    report::{Ceilings, ChangeReport},
    state::{Entry, State},
    table::Wanted,
};
use crate::files::workspace::{self, Seen, WorkspacePath};

pub const CEILINGS: Ceilings = Ceilings {
    max_bytes: 256 << 20,
    max_files: 10_000,
};
const MAX_ROOTS: usize = 256;
/// The file-type bits of a mode, as `stat` gives them.
const FILE_BITS: u32 = 0o100_000;
const FOLDER_BITS: u32 = 0o040_000;

#[derive(Deserialize, JsonSchema)]
pub struct TakeSnapshot {
    /// 1 to 256 files or folders, none inside another. One that does not exist is noted as such.
    paths: Vec<WorkspacePath>,
    label: Option<Text<256>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    snapshot_id: String,
    total_bytes: usize,
    roots: Vec<Root>,
    /// Files, and paths that do not exist.
    entries: Vec<Kept>,
}

#[derive(Serialize, JsonSchema)]
struct Root {
    path: String,
    existed: bool,
    /// `file`, `directory` or `missing`.
    r#type: String,
    /// With the file-type bits.
    mode: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Kept {
    path: String,
    existed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rewind {
    snapshot_id: String,
    /// Without it, the reply is a preview.
    apply: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rewound {
    snapshot_id: String,
    applied: bool,
    /// A snapshot of what was overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery_snapshot_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest_digest: Option<String>,
    actions: Vec<Action>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conflicts: Vec<Conflict>,
}

#[derive(Serialize, JsonSchema)]
struct Action {
    path: String,
    /// `restore` or `remove`; once applied, `restored` or `removed`.
    action: &'static str,
}

/// The present state of `roots`, and the sensitive paths in them, which are neither kept nor
/// touched.
fn survey(
    planner: &Planner<'_>,
    roots: &[&str],
    once_sensitive: &[String],
) -> Result<(Tree, Vec<String>)> {
    let mut tree = Tree::new();
    let mut left_out = Vec::new();
    let mut budget = Budget {
        files: CEILINGS.max_files,
        bytes: CEILINGS.max_bytes,
    };
    for root in roots {
        planner.workspace.refuse_sensitive(root)?;
        if planner.workspace.holds_off_limits(root) {
            return Err(
                Error::invalid("one of Odinn's own folders lies in this one")
                    .about(root)
                    .hint("Name other paths."),
            );
        }
        let admits = |child: &str| {
            let is_sensitive = planner.workspace.is_sensitive(child)
                || once_sensitive.iter().any(|path| path == child);
            left_out.extend(is_sensitive.then(|| child.to_owned()));
            Ok(!is_sensitive)
        };
        let too_large = || {
            Error::invalid("the paths hold more than 10,000 files or 256 MiB").hint("Name fewer.")
        };
        tree.extend(
            planner
                .survey(root, &mut budget, admits)?
                .ok_or_else(too_large)?,
        );
    }
    Ok((tree, left_out))
}

fn typed_mode(state: &State) -> Option<u32> {
    Some(
        state.mode()?
            | if state.is_folder() {
                FOLDER_BITS
            } else {
                FILE_BITS
            },
    )
}

impl ChangeReport for Taken {
    fn conflicts(&self) -> &[Conflict] {
        &[]
    }

    fn checkpoint_id(&self) -> Option<&str> {
        None
    }
}

impl ChangeReport for Rewound {
    fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    fn checkpoint_id(&self) -> Option<&str> {
        self.checkpoint_id.as_deref()
    }
}

impl Proposal for TakeSnapshot {
    type Report = Taken;

    fn applies(&self) -> bool {
        true
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let roots: Vec<&str> = self.paths.iter().map(WorkspacePath::as_str).collect();
        if !(1..=MAX_ROOTS).contains(&roots.len()) {
            return Err(Error::invalid_field(
                "paths",
                format_args!("expected 1 to {MAX_ROOTS} paths"),
            ));
        }
        for (index, root) in roots.iter().enumerate() {
            if let Some(other) = roots[..index]
                .iter()
                .find(|other| plan::overlap(root, other))
            {
                return Err(Error::invalid_field(
                    "paths",
                    format_args!("{other} and {root} overlap"),
                ));
            }
        }
        let (tree, left_out) = survey(planner, &roots, &[])?;
        let snapshot = Snapshot {
            tree,
            left_out,
            label: self.label.clone().map(Into::into),
        };
        Ok(ChangePlan {
            snapshot: Some(snapshot),
            ..ChangePlan::default()
        })
    }

    fn report(&self, _: &Planner<'_>, plan: ChangePlan, applied: Option<Applied>) -> Result<Taken> {
        let (Snapshot { tree, .. }, Applied { snapshot_id, .. }) = plan
            .snapshot
            .zip(applied)
            .ok_or_else(|| Error::internal("no snapshot was taken"))?;
        let root = |path: &WorkspacePath| {
            let state = &tree[path.as_str()];
            let r#type = state
                .r#type()
                .map_or("missing".into(), |r#type| json::word(&r#type));
            Root {
                path: path.to_string(),
                existed: state.exists(),
                r#type,
                mode: typed_mode(state),
            }
        };
        let kept = |(path, state): (&String, &State)| Kept {
            path: path.clone(),
            existed: state.exists(),
            mode: typed_mode(state),
            digest: state.digest().map(Into::into),
        };
        Ok(Taken {
            snapshot_id,
            total_bytes: tree.values().filter_map(State::bytes).sum(),
            roots: self.paths.iter().map(root).collect(),
            entries: tree
                .iter()
                .filter(|(_, state)| !state.is_folder())
                .map(kept)
                .collect(),
        })
    }
}

impl Proposal for Rewind {
    type Report = Rewound;

    fn applies(&self) -> bool {
        self.apply == Some(true)
    }

    fn basis(&self) -> Option<Wanted<'_>> {
        Some(Wanted::Snapshot(&self.snapshot_id))
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let Snapshot {
            tree: kept,
            left_out,
            ..
        } = planner.basis[0].manifest()?;
        let is_root = |path: &&str| *path == "." || !kept.contains_key(workspace::parent(path));
        let roots: Vec<&str> = kept.keys().map(String::as_str).filter(is_root).collect();
        let (now, left_out) = survey(planner, &roots, &left_out)?;

        let mut then = kept.clone();
        then.retain(|path, _| path == "." || !planner.workspace.is_sensitive(path));
        for (path, state) in &now {
            let is_to_go = state.is_folder() && !then.get(path).is_some_and(State::exists);
            if is_to_go
                && left_out
                    .iter()
                    .any(|sensitive| plan::lies_in(sensitive, path))
            {
                then.insert(path.clone(), state.clone());
            }
        }
        // The folders that led to a root may have been removed along with it.
        for mut path in roots
            .into_iter()
            .filter(|root| kept[*root].exists())
            .map(workspace::parent)
        {
            while matches!(planner.workspace.look(path)?, Seen::Missing) {
                then.insert(path.into(), State::Directory { mode: 0o755 });
                path = workspace::parent(path);
            }
        }
        let mut plan = ChangePlan::between(&now, &then);
        planner.check_folders(&mut plan)?;
        planner.check_saved(&mut plan);
        Ok(ChangePlan {
            snapshot: Some(Snapshot {
                tree: now,
                left_out,
                label: None,
            }),
            ..plan
        })
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Rewound> {
        let [restore, remove] = if applied.is_some() {
            ["restored", "removed"]
        } else {
            ["restore", "remove"]
        };
        let action = |Entry {
                          path,
                          before,
                          after,
                      }: &Entry| {
            let action = after
                .digest()
                .map(|_| restore)
                .or(before.digest().map(|_| remove))?;
            Some(Action {
                path: path.clone(),
                action,
            })
        };
        Ok(Rewound {
            snapshot_id: self.snapshot_id.clone(),
            applied: applied.is_some(),
            recovery_snapshot_id: applied.as_ref().map(|applied| applied.snapshot_id.clone()),
            checkpoint_id: applied
                .as_ref()
                .map(|applied| applied.checkpoint_id.clone()),
            manifest_digest: applied.map(|applied| applied.manifest_digest),
            actions: plan.alterations().filter_map(action).collect(),
            conflicts: plan.conflicts,
        })
    }
}
