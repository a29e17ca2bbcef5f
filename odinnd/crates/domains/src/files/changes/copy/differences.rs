//! Finding what has been changed in a copy. Any program may have been at work there, so only plain
//! files and folders come back, at paths that a tool could have changed.

use std::collections::HashSet;

use odinn_core::error::{Error, Kind, Result};
use odinn_proto::replies::LeftOut;

use super::{Baseline, Copied, Edit, Pair};
use crate::files::{
    changes::state::{Entry, State},
    workspace::{self, Seen, Survey, Surveyed},
};

#[derive(Default)]
pub struct Differences {
    /// Sorted by path.
    pub edits: Vec<Edit>,
    /// A folder among them stands for all that is in it.
    pub left_out: Vec<LeftOut>,
}

impl Baseline {
    pub fn differences(&self, pair: Pair<'_>) -> Result<Differences> {
        let rules = pair.rules;
        let present = pair
            .copy
            .survey(rules.scope, rules.max_paths + rules.max_edits)?;
        let mut found = Differences::default();
        let mut barred = HashSet::new();
        let mut bytes = 0;
        for path in self.suspects(&present) {
            pair.source.interrupt.check()?;
            if workspace::with_folders(path).any(|folder| barred.contains(folder)) {
                continue;
            }
            let edit = pair.edit_at(path, self.0.get(path), present.paths.get(path).copied());
            let fits = |edit: &Edit| {
                found.edits.len() < rules.max_edits
                    && bytes + edit.bytes() <= rules.max_edited_bytes
            };
            let reason = match edit {
                Ok(None) => continue,
                Ok(Some(edit)) if fits(&edit) => {
                    bytes += edit.bytes();
                    found.edits.push(edit);
                    continue;
                }
                Ok(Some(_)) => format!(
                    "the changes are over {} paths or {} MiB",
                    rules.max_edits,
                    rules.max_edited_bytes >> 20
                ),
                Err(refusal) if refusal.kind == Kind::Invalid => refusal.message,
                Err(error) => return Err(error),
            };
            barred.insert(path);
            found.left_out.push(LeftOut {
                path: path.into(),
                reason,
            });
        }
        if !present.is_whole {
            let reason = "there are too many new files to look at them all".into();
            found.left_out.insert(
                0,
                LeftOut {
                    path: ".".into(),
                    reason,
                },
            );
        }
        found
            .edits
            .sort_by(|one, other| one.entry.path.cmp(&other.entry.path));
        Ok(found)
    }

    /// The paths that may have changed. The owner's come first and then the shallow ones, so that
    /// if there are too many, it is a build's output that is left out.
    fn suspects<'a>(&'a self, present: &'a Survey) -> Vec<&'a str> {
        let is_untouched = |path: &String, copied: &Copied| match present.paths.get(path) {
            Some(Surveyed::Folder { .. }) => copied.state.as_ref().is_some_and(State::is_folder),
            found => {
                copied.in_copy.is_some() && found.and_then(|found| found.stamp()) == copied.in_copy
            }
        };
        let touched = self
            .0
            .iter()
            .filter(|(path, copied)| !is_untouched(path, copied));
        let mut suspects: Vec<&str> = touched.map(|(path, _)| path.as_str()).collect();

        // A new folder that holds only what is ignored is no more than that.
        let mut holds_cache = HashSet::new();
        let mut holds_news = HashSet::new();
        for (path, found) in present
            .paths
            .iter()
            .rev()
            .filter(|(path, _)| !self.0.contains_key(*path))
        {
            let path = path.as_str();
            if *found == Surveyed::Ignored
                || holds_cache.contains(path) && !holds_news.contains(path)
            {
                holds_cache.insert(workspace::parent(path));
            } else {
                holds_news.insert(workspace::parent(path));
                suspects.push(path);
            }
        }
        suspects.sort_by_cached_key(|&path| {
            (!self.0.contains_key(path), path.matches('/').count(), path)
        });
        suspects
    }
}

impl Pair<'_> {
    /// An error of [`Kind::Invalid`] says why the change cannot come back.
    fn edit_at(
        &self,
        path: &str,
        copied: Option<&Copied>,
        found: Option<Surveyed>,
    ) -> Result<Option<Edit>> {
        let too_large = format!("is over {} MiB", self.rules.max_edited_file_bytes >> 20);
        let before = match (found, copied) {
            (Some(Surveyed::Sensitive), _) => return Err(Error::invalid("the path is sensitive")),
            (Some(Surveyed::Link(_)), _) => return Err(Error::invalid("it is a symbolic link")),
            (Some(Surveyed::Other), _) => {
                return Err(Error::invalid(
                    "it is no plain file, or a folder that cannot be read",
                ));
            }
            (_, Some(copied)) => copied
                .state
                .clone()
                .ok_or_else(|| Error::invalid(format!("the original is a link, or {too_large}")))?,
            (_, None) => State::Missing,
        };
        let mut content = Vec::new();
        let after = match self.copy.look(path)? {
            Seen::Missing => State::Missing,
            Seen::Folder { .. } if before.is_folder() => return Ok(None),
            Seen::Folder { mode, .. } => State::Directory { mode: mode & 0o777 },
            Seen::File(file) if file.size() > self.rules.max_edited_file_bytes => {
                return Err(Error::invalid(format!("it {too_large}")));
            }
            Seen::File(file) => {
                content = file.content(path)?;
                // A copy neither gets nor gives the setuid, setgid and sticky bits.
                let mode = file.mode() & 0o777;
                State::file(
                    &content,
                    before
                        .mode()
                        .filter(|old| old & 0o777 == mode)
                        .unwrap_or(mode),
                )
            }
        };
        if before == after {
            return Ok(None);
        }
        self.source.refuse_protected(path)?;
        if !before.exists()
            && self
                .source
                .ignores(self.rules.scope, path, after.is_folder())
        {
            return Err(Error::invalid("the workspace ignores it"));
        }
        let original = self
            .originals
            .zip(copied)
            .and_then(|(originals, copied)| originals.get(copied.offset?, &before));
        Ok(Some(Edit {
            entry: Entry {
                path: path.into(),
                before,
                after,
            },
            original,
            content,
        }))
    }
}
