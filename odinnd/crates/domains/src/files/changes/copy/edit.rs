//! One path's change in a copy, and what becomes of it where the workspace has moved on.

use odinn_core::{
    error::{Kind, Result},
    text::merge::{self, Side},
};
use odinn_proto::replies::ConflictCode;

use crate::files::{
    changes::{
        diff::{self, Diff},
        state::{Entry, State},
    },
    workspace::{self, Seen, Workspace},
};

#[derive(Clone)]
pub struct Edit {
    pub entry: Entry,
    /// The bytes of a file that was there before, if they are known.
    pub original: Option<Vec<u8>>,
    pub content: Vec<u8>,
}

/// An edit that starts from what a workspace holds now.
pub(super) struct Rebased {
    pub entry: Entry,
    pub content: Vec<u8>,
    /// With one, `content` has both sides if it is text, and otherwise the edit's.
    pub conflict: Option<ConflictCode>,
}

impl Edit {
    pub fn bytes(&self) -> usize {
        self.original.as_ref().map_or(0, Vec::len) + self.content.len()
    }

    /// Binary files are named, and not shown.
    pub fn diff<'a>(edits: impl IntoIterator<Item = &'a Self>) -> Result<Diff> {
        let mut writer = diff::Writer::default();
        for edit in edits {
            writer.add(&edit.entry, true, || {
                Ok((
                    edit.original.clone().unwrap_or_default(),
                    edit.content.clone(),
                ))
            })?;
        }
        Ok(writer.finish())
    }

    pub fn conflicts_in(&self, workspace: &Workspace) -> bool {
        self.rebase(workspace, true)
            .is_ok_and(|rebased| rebased.conflict.is_some())
    }

    /// Unless it `merges`, any change that was made meanwhile is a conflict.
    pub(super) fn rebase(&self, workspace: &Workspace, merges: bool) -> Result<Rebased> {
        let Entry {
            path,
            before,
            after,
        } = &self.entry;
        let mut rebased = Rebased {
            entry: self.entry.clone(),
            content: self.content.clone(),
            conflict: None,
        };
        let (now, theirs) = match workspace.look(path) {
            Ok(Seen::Missing) => (State::Missing, Vec::new()),
            Ok(Seen::Folder { mode, .. }) => (State::Directory { mode }, Vec::new()),
            Ok(Seen::File(file)) => {
                let content = file.content(path)?;
                (State::file(&content, file.mode()), content)
            }
            Err(error) if error.kind == Kind::Invalid => {
                return Ok(Rebased {
                    conflict: Some(ConflictCode::TypeMismatch),
                    ..rebased
                });
            }
            Err(error) => return Err(error),
        };
        rebased.entry.before = now.clone();

        let is_like_now = |state: &State| *state == now || state.is_folder() && now.is_folder();
        match (&now, after) {
            _ if is_like_now(before) => {}
            _ if !merges => rebased.conflict = before.mismatch(&now),
            _ if is_like_now(after) => rebased.entry.after = now,
            (
                State::File {
                    mode: their_mode, ..
                },
                State::File { mode, .. },
            ) => {
                let is_clean;
                (rebased.content, is_clean) = self.merged_with(theirs, &now);
                let mode = if before.mode() == Some(*mode) {
                    their_mode
                } else {
                    mode
                };
                rebased.entry.after = State::file(&rebased.content, *mode);
                rebased.conflict = (!is_clean).then_some(ConflictCode::MergeConflict);
            }
            _ => rebased.conflict = Some(ConflictCode::MergeConflict),
        }
        Ok(rebased)
    }

    /// Says too whether there was no conflict.
    fn merged_with(&self, theirs: Vec<u8>, now: &State) -> (Vec<u8>, bool) {
        let Entry { before, after, .. } = &self.entry;
        if after.digest() == before.digest() {
            return (theirs, true);
        }
        if now.digest() == before.digest() || now.digest() == after.digest() {
            return (self.content.clone(), true);
        }
        let original = self.original.as_deref().unwrap_or_default();
        if [original, &theirs, &self.content]
            .iter()
            .any(|text| text.contains(&0))
        {
            return (self.content.clone(), false);
        }
        let sides = [
            Side {
                name: "draft",
                text: &self.content,
            },
            Side {
                name: "owner",
                text: &theirs,
            },
        ];
        let merged = merge::three_way(original, sides);
        (merged.text, !merged.has_conflicts)
    }
}

/// Makes `edits` in a copy that has just been mirrored. Gives the paths that met a conflict.
pub fn lay_over(copy: &Workspace, edits: &[Edit]) -> Result<Vec<String>> {
    let mut conflicts = Vec::new();
    let mut emptied = Vec::new();
    for edit in edits {
        let Rebased {
            entry,
            content,
            conflict,
        } = edit.rebase(copy, true)?;
        let path = edit.entry.path.as_str();
        conflicts.extend(conflict.map(|_| path.to_owned()));
        match entry.after {
            _ if !entry.alters() => {}
            State::Missing if entry.before.is_folder() => emptied.push(path),
            State::Missing => copy.clear(path)?,
            State::Directory { mode } => {
                make_room(copy, path)?;
                copy.create_folder(path, mode)?;
            }
            State::File { mode, .. } => {
                make_room(copy, path)?;
                copy.create_file(path, content.as_slice(), mode)?;
            }
        }
    }
    for folder in emptied.into_iter().rev() {
        // It stays if the owner has put something there.
        copy.remove_empty_folder(folder).ok();
    }
    Ok(conflicts)
}

fn make_room(copy: &Workspace, path: &str) -> Result<()> {
    for folder in workspace::with_folders(path).filter(|&folder| folder != path) {
        if !matches!(copy.look(folder), Ok(Seen::Folder { .. })) {
            copy.clear(folder)?;
            copy.create_folder(folder, 0o755)?;
        }
    }
    copy.clear(path)
}
