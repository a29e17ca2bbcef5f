//! A draft as its owner sees it, and choosing from it.

use std::fmt::Write;

use odinn_core::{
    audit::Audit,
    digest,
    error::{Error, Result},
    json,
    text::visible,
};
use odinn_proto::replies::{Draft, DraftFile, DraftReview};
use tokio::sync::OwnedMutexGuard;

use super::{Drafts, WorkingCopy, table};
use crate::files::{
    changes::{copy::Edit, lies_in},
    git::Committer,
    workspace::Site,
};

/// A draft at rest. No turn can take it up until this is dropped.
pub struct HeldDraft {
    pub draft: Draft,
    /// Its workspace.
    pub site: Site,
    pub edits: Vec<Edit>,
    /// Where a paused turn has left it.
    copy: Option<WorkingCopy>,
    _turn: OwnedMutexGuard<()>,
}

impl Drafts {
    pub async fn hold(&self, audit: &Audit, site: &Site, id: &str) -> Result<HeldDraft> {
        let turn = self.catch_up(audit, site).await?;
        self.refuse_busy(id)?;
        let db = &mut *self.readers.acquire().await?;
        let key = audit.private_key();
        let draft = table::get(db, &key, id).await?;
        Ok(HeldDraft {
            site: Site {
                root: draft.workspace.clone().into(),
                stand_in: None,
                ..site.clone()
            },
            edits: table::edits(db, &key, id).await?,
            copy: self.copy_holding(id),
            draft,
            _turn: turn,
        })
    }

    /// Its edits are not read, so a damaged one can be discarded too.
    pub async fn hold_to_discard(
        &self,
        audit: &Audit,
        site: &Site,
        id: &str,
    ) -> Result<(Draft, OwnedMutexGuard<()>)> {
        let turn = self.catch_up(audit, site).await?;
        self.refuse_busy(id)?;
        let draft = table::get(
            &mut *self.readers.acquire().await?,
            &audit.private_key(),
            id,
        )
        .await?;
        self.copy_holding(id)
            .map_or(Ok(()), |copy| copy.release())?;
        Ok((draft, turn))
    }

    /// `may_commit` is what policy says.
    pub async fn review(
        &self,
        audit: &Audit,
        held: &HeldDraft,
        may_commit: bool,
    ) -> Result<DraftReview> {
        let id = &held.draft.id;
        let mut db = self.readers.acquire().await?;
        let remarks = table::remarks(&mut db, id).await?;
        let commands = table::commands(&mut db, &audit.private_key(), id).await?;
        drop(db);

        let edits = held.edits.clone();
        let comparing = held.site.work(move |workspace| {
            let conflicts = edits.iter().filter(|edit| edit.conflicts_in(workspace));
            let committer = may_commit
                .then(|| Committer::open(workspace).ok())
                .flatten();
            Ok((
                conflicts.map(|edit| edit.entry.path.clone()).collect(),
                committer.map(|committer| committer.warning()),
            ))
        });
        // Without its workspace it cannot be applied, but it can still be read.
        let (conflicts, commit) = comparing.await.unwrap_or_default();
        let file = |edit: &Edit| {
            Ok(DraftFile {
                path: edit.entry.path.clone(),
                change: edit.entry.in_words(),
                diff: Edit::diff([edit])?.shown(),
            })
        };
        let edits = held.edits.clone();
        let diffing =
            tokio::task::spawn_blocking(move || edits.iter().map(file).collect::<Result<_>>());
        let mut review = DraftReview {
            draft: held.draft.clone(),
            digest: held.digest(),
            files: diffing.await??,
            commands,
            command_count: remarks.command_count,
            left_out: remarks.left_out.0,
            left_out_count: remarks.left_out_count,
            conflicts,
            earlier_conflicts: remarks.conflicts.0,
            can_commit: commit.is_some(),
            commit_warning: commit.flatten(),
            account: String::new(),
        };
        review.account = account(&review);
        Ok(review)
    }
}

impl HeldDraft {
    pub fn digest(&self) -> String {
        digest::bare(json::to_string(&Vec::from_iter(
            self.edits.iter().map(|edit| &edit.entry),
        )))
    }

    /// The edits at or beneath `paths`, with the new folders that they need.
    pub fn chosen(&self, paths: &[String]) -> Result<Vec<Edit>> {
        let paths: Vec<_> = paths
            .iter()
            .map(|path| path.trim_start_matches("./").trim_end_matches('/'))
            .collect();
        let covers = |named: &str, edit: &Edit| lies_in(&edit.entry.path, named);
        if let Some(stray) = paths
            .iter()
            .find(|named| !self.edits.iter().any(|edit| covers(named, edit)))
        {
            return Err(Error::invalid("the draft does not change this path")
                .about(stray)
                .hint("`odinn draft show` lists its files."));
        }
        let is_chosen = |edit: &&Edit| {
            let leads_to =
                |named: &str| edit.entry.after.is_folder() && lies_in(named, &edit.entry.path);
            paths
                .iter()
                .any(|named| covers(named, edit) || leads_to(named))
        };
        Ok(self.edits.iter().filter(is_chosen).cloned().collect())
    }

    /// To be called before its edits change, after which its copy would be out of date.
    pub fn give_up_copy(&self) -> Result<()> {
        self.copy.as_ref().map_or(Ok(()), WorkingCopy::release)
    }
}

/// The model's words are quoted and each name is one line, so neither can pass for Odinn's own.
fn account(review: &DraftReview) -> String {
    let mut account = String::new();
    let mut section = |heading: &str, lines: Vec<String>, total: u32| {
        if !lines.is_empty() {
            let part = if lines.len() < total as usize {
                format!(" ({} of {total})", lines.len())
            } else {
                String::new()
            };
            writeln!(account, "{heading}{part}:\n{}", lines.join("\n")).ok();
        }
    };
    let named = |paths: &[String]| {
        paths
            .iter()
            .map(|path| format!("  {}", visible::line(path)))
            .collect()
    };

    let summary = review
        .draft
        .summary
        .iter()
        .flat_map(|summary| summary.trim().lines());
    section(
        "The model says",
        summary
            .map(|line| format!("> {}", visible::text(line.as_bytes())))
            .collect(),
        0,
    );
    let commands = review.commands.iter().map(|ran| {
        let ending = ran
            .exit_code
            .map_or("stopped".into(), |code| format!("exit {code}"));
        let network = if ran.network { ", with network" } else { "" };
        format!("  [{ending}{network}] {}", visible::line(&ran.command))
    });
    section(
        "Commands that ran",
        commands.collect(),
        review.command_count,
    );
    let left_out = review
        .left_out
        .iter()
        .map(|left| format!("  {}: {}", visible::line(&left.path), left.reason));
    section(
        "Changed in the draft, but left out",
        left_out.collect(),
        review.left_out_count,
    );
    section(
        "You had changed these too, and the model was to settle that",
        named(&review.earlier_conflicts),
        0,
    );
    section(
        "In conflict with your own changes",
        named(&review.conflicts),
        0,
    );
    section(
        "If you commit it",
        review
            .commit_warning
            .iter()
            .map(|warning| format!("  {warning}"))
            .collect(),
        0,
    );
    account.trim_end().into()
}
