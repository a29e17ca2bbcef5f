//! A plain copy of a workspace inside it, and taking over what was changed there.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use odinn_core::error::{Context, Error, Kind, Result};
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    plan::{self, ChangePlan, Planner, Tree},
    report::{Ceilings, Report},
    state::State,
};
use crate::files::workspace::{self, Seen, Workspace};

const LIMITS: Ceilings = Ceilings {
    max_bytes: 512 << 20,
    max_files: 20_000,
};
const LEFT_OUT: [&str; 7] = [
    ".git",
    "node_modules",
    "target",
    "dist",
    "build",
    "coverage",
    ".cache",
];

/// The state of each path when it was copied.
#[derive(Serialize, Deserialize)]
pub struct Baseline(Tree);

impl Baseline {
    /// Of all that a copy holds: no link, nothing sensitive, and nothing that a build can make
    /// again.
    pub fn of(workspace: &Workspace) -> Result<Self> {
        survey(workspace, ".").map(Self)
    }

    /// Whether a copy would have nothing at `path`, whatever the workspace has.
    pub fn leaves_out(path: &str) -> bool {
        path.split('/')
            .any(|name| LEFT_OUT.contains(&name) || name.starts_with(".odinn"))
    }

    /// Makes the folder `copy`, in a folder that Git and Odinn's tools pass over.
    pub fn copy_to(&self, workspace: &Workspace, copy: &str) -> Result<()> {
        for folder in copy
            .match_indices('/')
            .map(|(end, _)| &copy[..end])
            .chain([copy])
        {
            if matches!(workspace.look(folder)?, Seen::Missing) {
                workspace.make_folder(folder)?;
                if !folder.contains('/') {
                    workspace.put_file(&format!("{folder}/.gitignore"), b"*\n", 0o644, ".draft")?;
                }
            }
        }
        // Nothing else knows of these new folders yet, so there is no link in them to follow.
        for (path, state) in &self.0 {
            let place = workspace.path().join(copy).join(path);
            let content = plan::content(workspace, path, state)?;
            let made = if state.is_folder() {
                fs::create_dir(&place)
            } else {
                fs::write(&place, content)
            };
            made.context("copy the workspace")?;
        }
        let mut modes = self.0.iter().rev().filter_map(|(path, state)| {
            Some((workspace.path().join(copy).join(path), state.mode()?))
        });
        modes
            .try_for_each(|(place, mode)| fs::set_permissions(place, Permissions::from_mode(mode)))
            .context("copy the workspace")
    }
}

/// By paths relative to `root`.
fn survey(workspace: &Workspace, root: &str) -> Result<Tree> {
    let mut tree = Tree::new();
    let mut unseen = vec![root.to_owned()];
    let mut bytes = 0;
    while let Some(path) = unseen.pop() {
        workspace.interrupt.check()?;
        let seen = match workspace.look(&path) {
            Err(error) if error.kind == Kind::Invalid && path != root => continue,
            seen => seen?,
        };
        bytes += if let Seen::File(file) = &seen {
            file.size()
        } else {
            0
        };
        if tree.len() >= LIMITS.max_files || bytes > LIMITS.max_bytes {
            return Err(
                Error::invalid("the workspace holds over 20,000 paths or 512 MiB")
                    .hint("Work in a smaller folder."),
            );
        }
        let relative = |path: &str| {
            if root == "." {
                path.to_owned()
            } else {
                path[root.len()..].trim_start_matches('/').to_owned()
            }
        };
        let state =
            match seen {
                Seen::Missing if path == root => {
                    return Err(Error::conflict("the copy is gone").about(root));
                }
                Seen::Missing => continue,
                Seen::File(file) => State::file(&file.content(&path)?, file.mode()),
                Seen::Folder { handle, mode } => {
                    unseen.extend(workspace::children(&handle, &path)?.into_iter().filter(
                        |child| {
                            let path = relative(child);
                            !Baseline::leaves_out(&path) && !workspace.is_sensitive(&path)
                        },
                    ));
                    State::Directory { mode }
                }
            };
        tree.extend((path != root).then(|| (relative(&path), state)));
    }
    Ok(tree)
}

/// Makes in the workspace the changes that were made in a copy, and no others.
pub struct Adopt {
    pub copy: String,
    pub baseline: Baseline,
    pub apply: bool,
}

impl Proposal for Adopt {
    type Report = Report;

    fn applies(&self) -> bool {
        self.apply
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let mut plan =
            ChangePlan::between(&self.baseline.0, &survey(planner.workspace, &self.copy)?);
        plan.entries.retain(|entry| entry.alters());
        for entry in &plan.entries {
            planner.workspace.refuse_protected(&entry.path)?;
            plan.conflicts.extend(
                plan::mismatch(planner.workspace, &entry.path, &entry.before)?
                    .map(|code| code.at(&entry.path)),
            );
        }
        planner.check_folders(&mut plan)?;
        for entry in plan
            .entries
            .iter()
            .filter(|_| self.apply && plan.conflicts.is_empty())
        {
            if let Some(digest) = entry.after.digest() {
                planner.saved.keep(digest, || {
                    plan::content(
                        planner.workspace,
                        &format!("{}/{}", self.copy, entry.path),
                        &entry.after,
                    )
                })?;
            }
        }
        Ok(plan)
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Report> {
        let mut report = Report::new("adopt".into(), LIMITS, self.apply, plan, applied.as_ref());
        report
            .entries
            .iter_mut()
            .for_each(|entry| entry.name_action());
        Ok(report)
    }
}
