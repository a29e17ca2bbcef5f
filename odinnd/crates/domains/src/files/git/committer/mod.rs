//! Committing as the owner would, but with no program run: no hook, no filter and no signature.
//!
//! A commit is [planned](plan) without a trace, so that it can be shown. Writing its objects changes
//! nothing that anyone sees. Only the [move of the tip](tip) does, and that can be reversed.

mod plan;
mod tip;

use std::os::unix::fs::PermissionsExt;

use gix::actor::SignatureRef;
use odinn_core::error::{Error, Result};

pub use self::{
    plan::{NewCommit, NewFile},
    tip::TipMove,
};
use super::{OrUnreadable, Repository};
use crate::files::workspace::Workspace;

/// Those of the owner's own settings that decide what `git add` stores.
const STORAGE_SETTINGS: [&str; 4] = [
    "core.autocrlf",
    "core.eol",
    "core.excludesFile",
    "core.attributesFile",
];
const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

pub struct Committer<'a> {
    repository: Repository<'a>,
    /// The same repository with all of the owner's configuration. Only settings are read from it.
    configured: gix::Repository,
}

impl<'a> Committer<'a> {
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        let mut repository = Repository::open(workspace)?;
        let options = gix::open::Options::default().open_path_as_is(true);
        let configured = gix::open_opts(repository.root.join(".git"), options).or_unreadable()?;
        let config = configured.config_snapshot();
        let settings = STORAGE_SETTINGS
            .iter()
            .filter_map(|&key| Some(format!("{key}={}", config.string(key)?)));
        super::trust(&mut repository.git, &Vec::from_iter(settings))?;
        Ok(Self {
            repository,
            configured,
        })
    }

    /// What `git commit` would do here that Odinn does not.
    pub fn warning(&self) -> Option<String> {
        let config = self.configured.config_snapshot();
        let folder = match config.trusted_path("core.hooksPath") {
            Ok(Some(folder)) => self.repository.root.join(folder),
            _ => self.configured.common_dir().join("hooks"),
        };
        let is_set = |hook: &&str| {
            folder
                .join(hook)
                .metadata()
                .is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
        };
        let hooks = Vec::from_iter(COMMIT_HOOKS.into_iter().filter(is_set)).join(", ");
        let warnings = [
            (!hooks.is_empty()).then(|| format!("Your Git hooks will not run: {hooks}.")),
            (config.boolean("commit.gpgSign") == Some(true))
                .then(|| "Your Git signs commits, but this one will not be signed.".into()),
        ];
        Some(Vec::from_iter(warnings.into_iter().flatten()).join(" "))
            .filter(|warning| !warning.is_empty())
    }

    /// The author, and the committer.
    fn identities(&self) -> Result<(SignatureRef<'_>, SignatureRef<'_>)> {
        let unknown = || {
            Error::invalid("Git does not know your name and address")
                .hint("Set user.name and user.email with `git config --global`.")
        };
        let (author, committer) = self
            .configured
            .author()
            .zip(self.configured.committer())
            .ok_or_else(unknown)?;
        Ok((author.or_unreadable()?, committer.or_unreadable()?))
    }
}

fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::invalid("the Git repository cannot be changed")
        .about(error)
        .hint("See that no other Git command is running there, and try again.")
}
