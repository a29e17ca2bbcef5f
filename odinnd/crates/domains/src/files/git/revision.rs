//! The ways in which a caller may name commits. Git's wider revision syntax can reach reflogs,
//! remotes and single files, so it is never handed a caller's text.

use std::sync::LazyLock;

use gix::ObjectId;
use odinn_core::error::{Error, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OrUnreadable, Repository};

const MAX_BYTES: usize = 256;

/// `~2` or `^`, say.
static STEP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("([~^])([0-9]{0,6})").expect("the pattern is valid"));

/// `HEAD` by default. Or a local branch, a tag or a commit id, with `~n` or `^` if wanted; or a
/// range, `a..b` or `a...b`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct Revision(String);

/// What a revision names.
pub enum Span<'a> {
    /// `None` for `HEAD` on a branch that has no commit yet.
    One(Option<gix::Commit<'a>>),
    /// `from..to`.
    Range {
        from: gix::Commit<'a>,
        to: gix::Commit<'a>,
    },
    /// `left...right`, and where they parted.
    Diverging {
        left: gix::Commit<'a>,
        right: gix::Commit<'a>,
        base: Option<gix::Commit<'a>>,
    },
}

impl Default for Revision {
    fn default() -> Self {
        Self("HEAD".into())
    }
}

impl TryFrom<String> for Revision {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = match text.split_once("...").or(text.split_once("..")) {
            None => names_a_commit(&text),
            Some(("", "")) => false,
            // An end that is left out is HEAD.
            Some((left, right)) => [left, right]
                .iter()
                .all(|end| end.is_empty() || names_a_commit(end)),
        };
        if is_valid && text.len() <= MAX_BYTES {
            Ok(Self(text))
        } else {
            Err(
                "expected HEAD, a local branch or tag, or a commit id, with ~n or ^ if wanted; or a range",
            )
        }
    }
}

fn name_and_steps(text: &str) -> (&str, &str) {
    text.split_at(text.find(['~', '^']).unwrap_or(text.len()))
}

fn names_a_commit(text: &str) -> bool {
    let (name, steps) = name_and_steps(text);
    let is_local = !name.starts_with("refs/")
        || name.starts_with("refs/heads/")
        || name.starts_with("refs/tags/");
    let is_name = name == "@" || gix::validate::reference::name_partial(name.into()).is_ok();
    is_name && is_local && !name.starts_with('-') && STEP.replace_all(steps, "").is_empty()
}

impl Repository<'_> {
    pub(super) fn resolve(&self, Revision(text): &Revision) -> Result<Span<'_>> {
        if let Some((left, right)) = text.split_once("...") {
            let left = self.commit_named(left)?;
            let right = self.commit_named(right)?;
            let base = self.git.merge_base(left.id, right.id).or_unreadable()?;
            let base = base
                .map(|id| self.git.find_commit(id))
                .transpose()
                .or_unreadable()?;
            Ok(Span::Diverging { left, right, base })
        } else if let Some((from, to)) = text.split_once("..") {
            Ok(Span::Range {
                from: self.commit_named(from)?,
                to: self.commit_named(to)?,
            })
        } else if text == "HEAD" && self.look_up(text)?.is_none() {
            Ok(Span::One(None))
        } else {
            self.commit_named(text).map(Some).map(Span::One)
        }
    }

    pub(super) fn resolve_one(&self, revision: &Revision) -> Result<gix::Commit<'_>> {
        match self.resolve(revision)? {
            Span::One(Some(commit)) => Ok(commit),
            Span::One(None) => Err(Error::invalid("nothing has been committed yet")
                .hint("`git.status` lists the files.")),
            _ => Err(Error::invalid_field(
                "ref",
                "expected one commit, not a range",
            )),
        }
    }

    fn commit_named(&self, text: &str) -> Result<gix::Commit<'_>> {
        let refuse = |why: &str| {
            Error::invalid(why)
                .about(text)
                .hint("Name HEAD, a local branch or tag, or a commit by its id.")
        };
        let (name, steps) = name_and_steps(text);
        let id = self
            .look_up(name)?
            .ok_or_else(|| refuse("no such local branch, tag or commit"))?;
        let object = self.git.find_object(id).or_unreadable()?;
        let mut commit = object
            .peel_to_commit()
            .map_err(|_| refuse("the ref does not name a commit"))?;
        for step in STEP.captures_iter(steps) {
            let number: usize = step[2].parse().unwrap_or(1);
            // `~n` is the first parent n times, and `^n` the nth parent once.
            let (times, nth) = match &step[1] {
                "~" => (number, 0),
                _ => (number.min(1), number.saturating_sub(1)),
            };
            for _ in 0..times {
                self.workspace.interrupt.check()?;
                let parent = commit
                    .parent_ids()
                    .nth(nth)
                    .and_then(|id| self.git.find_commit(id).ok());
                commit = parent.ok_or_else(|| refuse("the history does not go back that far"))?;
            }
        }
        Ok(commit)
    }

    fn look_up(&self, name: &str) -> Result<Option<ObjectId>> {
        if matches!(name, "HEAD" | "@" | "") {
            return Ok(self
                .git
                .head()
                .or_unreadable()?
                .try_into_peeled_id()
                .or_unreadable()?
                .map(|id| id.detach()));
        }
        // As in Git: a whole id, then a tag, then a branch, then an abbreviated id.
        let whole_length = self.git.object_hash().len_in_hex();
        let is_id = name.len() <= whole_length
            && name
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let prefixes: &[&str] = match name {
            _ if is_id && name.len() == whole_length => &[],
            _ if name.starts_with("refs/") => &[""],
            _ => &["refs/tags/", "refs/heads/"],
        };
        for full_name in prefixes.iter().map(|prefix| format!("{prefix}{name}")) {
            if let Ok(Some(mut found)) = self.git.try_find_reference(&full_name)
                && found.name().as_bstr() == full_name.as_str()
            {
                return Ok(Some(found.peel_to_id().or_unreadable()?.detach()));
            }
        }
        let Some(prefix) = gix::hash::Prefix::from_hex(name).ok().filter(|_| is_id) else {
            return Ok(None);
        };
        let found = self
            .git
            .objects
            .lookup_prefix(prefix, None)
            .or_unreadable()?
            .transpose();
        found.map_err(|()| {
            Error::invalid("the abbreviated id is ambiguous")
                .about(name)
                .hint("Give more digits.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_names_their_ancestors_and_ranges_are_accepted() {
        for text in [
            "HEAD",
            "HEAD~2",
            "main",
            "feature/x-1.2",
            "refs/tags/v1~0",
            "0a1b2c3",
            "HEAD^",
            "HEAD~",
            "a~1^2",
            "@~1",
            "a..b",
            "a...b",
            "v1..",
            "größe#2",
        ] {
            assert!(Revision::try_from(text.to_owned()).is_ok(), "{text}");
        }
        for text in [
            "",
            "-p",
            "@{1}",
            "..",
            "a..b..c",
            "a^{tree}",
            "HEAD:file",
            "a//b",
            "a/",
            "a.lock",
            "refs/stash",
            "a..refs/stash",
        ] {
            assert!(Revision::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
