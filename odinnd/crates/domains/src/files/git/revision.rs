//! The few ways in which a caller may name a commit. Git's wider revision syntax can reach
//! reflogs, remotes and single files, so it is never handed a caller's text.

use gix::ObjectId;
use odinn_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OrUnreadable, Repository};

const MAX_BYTES: usize = 256;

/// `HEAD` by default. Or a local branch, a tag or a commit id; `HEAD~1` is the commit before
/// `HEAD`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct Revision(String);

impl Default for Revision {
    fn default() -> Self {
        Self("HEAD".into())
    }
}

impl TryFrom<String> for Revision {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let revision = Self(text);
        let is_valid = revision.0.len() <= MAX_BYTES
            && revision.parts().is_some_and(|(name, _)| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._/-".contains(&byte))
                    && !name.starts_with('-')
                    && !name.contains("..")
                    && name.split('/').all(|part| !part.is_empty())
                    && !name.ends_with('.')
                    && !name.ends_with(".lock")
                    && (!name.starts_with("refs/")
                        || name.starts_with("refs/heads/")
                        || name.starts_with("refs/tags/"))
            });
        is_valid
            .then_some(revision)
            .ok_or("expected HEAD, a local branch or tag, or a commit id, with ~n if wanted")
    }
}

impl Revision {
    /// The name, and how many first parents to go back from it.
    fn parts(&self) -> Option<(&str, u32)> {
        match self.0.split_once('~') {
            None => Some((&self.0, 0)),
            Some((name, steps)) => Some((
                name,
                steps.parse().ok().filter(|_| !steps.starts_with('+'))?,
            )),
        }
    }
}

impl Repository<'_> {
    /// `None` for `HEAD` on a branch that has no commit yet.
    pub(super) fn resolve(&self, revision: &Revision) -> Result<Option<gix::Commit<'_>>> {
        let refuse = |why: &str| {
            Error::invalid(why)
                .about(&revision.0)
                .hint("Name HEAD, a local branch or tag, or a commit by its id.")
        };
        let (name, steps) = revision.parts().unwrap_or_default();
        let Some(id) = self.look_up(name)? else {
            return if revision.0 == "HEAD" {
                Ok(None)
            } else {
                Err(refuse("no such local branch, tag or commit"))
            };
        };
        let object = self.git.find_object(id).or_unreadable()?;
        let mut commit = object
            .peel_to_commit()
            .map_err(|_| refuse("the ref does not name a commit"))?;
        for _ in 0..steps {
            self.workspace.interrupt.check()?;
            let parent = commit
                .parent_ids()
                .next()
                .and_then(|parent| self.git.find_commit(parent).ok());
            commit = parent.ok_or_else(|| refuse("the history does not go back that far"))?;
        }
        Ok(Some(commit))
    }

    fn look_up(&self, name: &str) -> Result<Option<ObjectId>> {
        if name == "HEAD" {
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
    fn only_plain_names_are_accepted() {
        for text in [
            "HEAD",
            "HEAD~2",
            "main",
            "feature/x-1.2",
            "refs/tags/v1~0",
            "0a1b2c3",
        ] {
            assert!(Revision::try_from(text.to_owned()).is_ok(), "{text}");
        }
        for text in [
            "",
            "-p",
            "HEAD^",
            "HEAD~",
            "a~1~1",
            "@{1}",
            "a..b",
            "HEAD:file",
            "a//b",
            "a/",
            "a.lock",
            "refs/stash",
        ] {
            assert!(Revision::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
