//! Making a copy like its workspace, by touching only what differs. What is ignored stays in the
//! copy, and a file that has not changed keeps its time, so builds there need not start afresh.

use std::path::Path;

use odinn_core::error::{Error, Result};
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};

use super::{Baseline, Copied, Pair};
use crate::files::{
    changes::state::State,
    workspace::{self, Opened, Seen, Stamp, Survey, Surveyed},
};

/// Each pass can uncover what one more ignore file was hiding.
const MAX_PASSES: usize = 16;

/// What a pass has done.
#[derive(Default)]
struct Pass {
    has_changed_baseline: bool,
    has_changed_ignore_rules: bool,
}

impl Baseline {
    /// Says whether the baseline has changed.
    pub fn mirror(&mut self, pair: Pair<'_>) -> Result<bool> {
        let rules = pair.rules;
        let survey_copy = || pair.copy.survey(rules.scope, rules.max_paths);
        let (wanted, present) = rayon::join(
            || pair.source.survey(rules.scope, rules.max_paths),
            survey_copy,
        );
        let wanted = wanted?;
        let mut present = present?;
        let bytes: usize = wanted
            .paths
            .values()
            .filter_map(|found| found.stamp())
            .map(Stamp::bytes)
            .sum();
        if !wanted.is_whole || bytes > rules.max_bytes {
            let cause = format!(
                "the workspace holds over {} paths or {} MiB",
                rules.max_paths,
                rules.max_bytes >> 20
            );
            return Err(Error::invalid(cause)
                .hint("Work in a smaller folder, or ignore what is not needed."));
        }

        let mut has_changed = false;
        for _ in 0..MAX_PASSES {
            let mut pass = Pass::default();
            self.remove_strays(pair, &wanted, &present, &mut pass)?;
            self.fill_in(pair, &wanted, &present, &mut pass)?;
            has_changed |= pass.has_changed_baseline;
            if present.paths.is_empty() || present.is_whole && !pass.has_changed_ignore_rules {
                return Ok(has_changed);
            }
            present = survey_copy()?;
        }
        Err(Error::conflict("the copy of the workspace does not settle").hint("Try again."))
    }

    /// Afterwards, the baseline has only the files that are in the copy as they were put there.
    fn remove_strays(
        &mut self,
        pair: Pair<'_>,
        wanted: &Survey,
        present: &Survey,
        pass: &mut Pass,
    ) -> Result<()> {
        let is_wanted_folder = |path: &str| {
            path == "."
                || wanted
                    .paths
                    .get(path)
                    .is_some_and(|found| found.is_folder())
        };
        let is_intact = |path: &String, copied: &Copied| {
            let stamp = present.paths.get(path).and_then(|found| found.stamp());
            stamp.is_some()
                && stamp == copied.in_copy
                && wanted
                    .paths
                    .get(path)
                    .is_some_and(|found| found.stamp().is_some())
        };
        let count = self.0.len();
        self.0.retain(|path, copied| match &copied.state {
            Some(State::Directory { .. }) => is_wanted_folder(path),
            _ => is_intact(path, copied),
        });
        pass.has_changed_baseline |= self.0.len() < count;

        for (path, found) in present.paths.iter().rev() {
            let is_wanted = || {
                wanted
                    .paths
                    .get(path)
                    .is_some_and(|found| found.is_folder() || found.stamp().is_some())
            };
            let stays = match found {
                Surveyed::File(_) | Surveyed::Link(_) => self
                    .0
                    .get(path)
                    .is_some_and(|copied| copied.in_copy.is_some()),
                Surveyed::Folder { .. } if is_wanted() => is_wanted_folder(path),
                // It stays for as long as it holds something that is ignored.
                Surveyed::Folder { .. } => pair.copy.remove_empty_folder(path).is_err(),
                // An ignore file that hides itself would hide the owner's new files too.
                Surveyed::Ignored => {
                    !(is_wanted()
                        || pair.copy.is_ignore_file(path)
                            && is_wanted_folder(workspace::parent(path)))
                }
                Surveyed::Sensitive | Surveyed::Other => false,
            };
            if !stays {
                pair.copy.clear(path)?;
                pass.has_changed_ignore_rules |= pair.copy.is_ignore_file(path);
            }
        }
        Ok(())
    }

    fn fill_in(
        &mut self,
        pair: Pair<'_>,
        wanted: &Survey,
        present: &Survey,
        pass: &mut Pass,
    ) -> Result<()> {
        let mut stale = Vec::new();
        for (path, found) in &wanted.paths {
            let known = self.0.get(path);
            match *found {
                Surveyed::Folder { mode } => {
                    if !present
                        .paths
                        .get(path)
                        .is_some_and(|found| found.is_folder())
                    {
                        pair.copy.clear(path)?;
                        pair.copy.create_folder(path, mode)?;
                    }
                    if known.is_none() {
                        let state = Some(State::Directory { mode });
                        self.0.insert(
                            path.clone(),
                            Copied {
                                state,
                                ..Copied::default()
                            },
                        );
                        pass.has_changed_baseline = true;
                    }
                }
                Surveyed::File(stamp) | Surveyed::Link(stamp)
                    if known.and_then(|known| known.in_source) != Some(stamp) =>
                {
                    stale.push((path, stamp));
                }
                _ => {}
            }
        }

        let renew =
            |&(path, stamp): &(&String, Stamp)| pair.copy_file(path, stamp, self.0.get(path));
        let renewed: Vec<_> = stale.par_iter().map(renew).collect::<Result<_>>()?;
        for ((path, _), copied) in stale.into_iter().zip(renewed) {
            let was_written = copied.as_ref().and_then(|new| new.in_copy)
                != self.0.get(path).and_then(|old| old.in_copy);
            pass.has_changed_ignore_rules |= was_written && pair.copy.is_ignore_file(path);
            let old = match copied {
                Some(copied) => self.0.insert(path.clone(), copied),
                None => self.0.remove(path),
            };
            pass.has_changed_baseline |= was_written || old.is_some();
        }
        Ok(())
    }
}

impl Pair<'_> {
    /// `None` for what tools could not read either, such as a file with other hard links. `intact`
    /// is what the copy has there.
    fn copy_file(
        &self,
        path: &str,
        stamp: Stamp,
        intact: Option<&Copied>,
    ) -> Result<Option<Copied>> {
        self.source.interrupt.check()?;
        let in_source = Some(stamp).filter(|stamp| stamp.is_settled());
        let read = self.read_whole(path, stamp);
        let state = read
            .as_ref()
            .map(|(content, mode)| State::file(content, *mode));
        if let Some(intact) = intact.filter(|intact| state.is_some() && intact.state == state) {
            return Ok(Some(Copied {
                in_source,
                ..intact.clone()
            }));
        }

        self.copy.clear(path)?;
        let mut offset = None;
        match &read {
            Some((content, mode)) => {
                self.copy.create_file(path, content.as_slice(), *mode)?;
                offset = self
                    .originals
                    .map(|originals| originals.add(content))
                    .transpose()?;
            }
            None => match self.source.open_entry(Path::new(path)) {
                Ok(Some(Opened::Link(target))) if self.rules.copies_links => {
                    self.copy.create_link(path, &target)?
                }
                Ok(Some(Opened::File(file, stat))) if stat.st_nlink == 1 => {
                    self.copy
                        .create_file(path, file, u64::from(stat.st_mode) as u32)?;
                }
                _ => return Ok(None),
            },
        }
        Ok(Some(Copied {
            state,
            in_source,
            in_copy: Some(self.copy.stamp(path)?),
            offset,
        }))
    }

    /// The content and the mode of a file that could be edited.
    fn read_whole(&self, path: &str, stamp: Stamp) -> Option<(Vec<u8>, u32)> {
        match self.source.look(path).ok()? {
            Seen::File(file)
                if file.size().max(stamp.bytes()) <= self.rules.max_edited_file_bytes =>
            {
                Some((file.content(path).ok()?, file.mode()))
            }
            _ => None,
        }
    }
}
