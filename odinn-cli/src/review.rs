//! The one question at the end of a turn in a draft, at a terminal.

use odinn_proto::{
    RunRequest,
    replies::{Approval, DraftReview, TaskResult, outputs::DraftApplied},
};
use serde_json::{Value, json};

use crate::{
    daemon::Daemon,
    failure::{Failure, Result, printable, tell},
    input,
    keyboard::{Keyboard, Typed},
    output, terminal,
};

pub enum Verdict {
    /// By the run with this id.
    Applied(String),
    SentBack(String),
    /// It waits, or it is gone.
    Unapplied,
}

pub struct Review<'a> {
    pub daemon: &'a Daemon,
    pub draft_id: &'a str,
    pub approval: &'a Approval,
}

/// On the terms of an `earlier` turn, such as its model and its tools.
pub fn revision_like(earlier: &RunRequest, draft_id: &str, comment: &str) -> Result<RunRequest> {
    let mut terms: Value =
        serde_json::from_slice(earlier.input.as_ref().map_or(b"{}", |input| &input.text))?;
    terms["files"] = Value::Null;
    Ok(revision(draft_id, comment, terms))
}

/// The turn that takes a draft up again.
pub fn revision(draft_id: &str, comment: &str, mut terms: Value) -> RunRequest {
    let prompt = Some(comment.trim())
        .filter(|comment| !comment.is_empty())
        .unwrap_or("Finish the draft.");
    terms["draftId"] = draft_id.into();
    terms["prompt"] = prompt.into();
    input::call("agent.run", terms)
}

impl Review<'_> {
    /// Without a keyboard, it says how to answer later.
    pub async fn hold(&self, keyboard: Option<&mut Keyboard>) -> Result<Verdict> {
        terminal::show_diff(&output::question(&self.approval.shown));
        let Some(keyboard) = keyboard else {
            return Ok(self.leave());
        };
        let shown = self
            .daemon
            .client()
            .await?
            .call(input::call("draft.show", json!({"draftId": self.draft_id})))
            .await?;
        let review = output::read_unless_pending::<DraftReview>(&shown)?;
        // Another turn may have taken it up since the question was asked.
        let Some(review) =
            review.filter(|review| review.draft.approval_id.as_ref() == Some(&self.approval.id))
        else {
            return Ok(self.leave());
        };
        keyboard.discard_pending();
        loop {
            match self.ask(keyboard, &review).await {
                Ok(Some(verdict)) => return Ok(verdict),
                Ok(None) => {}
                Err(failure @ Failure::Error { .. }) if terminal::is_attended() => {
                    failure.report();
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// `None` if it has to be asked again.
    async fn ask(&self, keyboard: &mut Keyboard, review: &DraftReview) -> Result<Option<Verdict>> {
        let commit = if review.can_commit {
            ", and [c]ommit"
        } else {
            ""
        };
        let choice = line(
            keyboard,
            &format!("Apply? [y]es{commit}, [s]ome files, [r]evise, [d]iscard, [L]ater: "),
        )
        .await?;
        let mut acceptance = json!({"draftId": self.draft_id, "digest": review.digest});
        match choice.to_lowercase().as_str() {
            "y" | "yes" => {}
            "c" | "commit" if review.can_commit => {
                acceptance["commitMessage"] = line(keyboard, "Commit message: ").await?.into()
            }
            "s" | "some" => {
                let mut paths = Vec::new();
                for file in &review.files {
                    let answer = line(
                        keyboard,
                        &format!("{} ({})? [y/N] ", output::excerpt(&file.path), file.change),
                    )
                    .await?;
                    paths.extend(answer.to_lowercase().starts_with('y').then_some(&file.path));
                }
                acceptance["paths"] = json!(paths);
            }
            "r" | "revise" => {
                return match keyboard.answer("What should change? ").await? {
                    Typed::Line(comment) => Ok(Some(Verdict::SentBack(comment))),
                    Typed::End => Ok(Some(self.leave())),
                    Typed::Interrupt => Err(Failure::Stopped),
                };
            }
            "d" | "discard" => {
                self.run("draft.discard", json!({"draftId": self.draft_id}))
                    .await?;
                tell("Discarded.");
                return Ok(Some(Verdict::Unapplied));
            }
            "l" | "later" | "n" | "no" | "" => return Ok(Some(self.leave())),
            _ => return Ok((!terminal::is_attended()).then(|| self.leave())),
        }
        self.apply(acceptance).await.map(Some)
    }

    async fn apply(&self, acceptance: Value) -> Result<Verdict> {
        let result = self.run("draft.apply", acceptance).await?;
        let DraftApplied { remaining, outcome } = serde_json::from_value(result.output)?;
        let commit = outcome
            .commit_id
            .map(|id| format!(", and committed as {id:.12}"))
            .unwrap_or_default();
        let rest = if remaining > 0 {
            " The rest stays in the draft."
        } else {
            ""
        };
        tell(format_args!(
            "Applied{commit}. `odinn undo` takes it back.{rest}"
        ));
        Ok(Verdict::Applied(result.id))
    }

    async fn run(&self, tool: &str, input: Value) -> Result<TaskResult> {
        let request = RunRequest {
            workspace: self.approval.workspace.clone(),
            ..input::call(tool, input)
        };
        let reply = self.daemon.client().await?.run(request).await?;
        output::read_unless_pending(&reply)?.ok_or_else(|| {
            Failure::new(
                format_args!("{tool} waits for approval"),
                "See `odinn approvals`.",
            )
        })
    }

    fn leave(&self) -> Verdict {
        let id = self.draft_id;
        tell(format_args!(
            "The draft waits. Answer with `odinn draft apply {id}`, or with `revise` or `discard`."
        ));
        Verdict::Unapplied
    }
}

async fn line(keyboard: &mut Keyboard, prompt: &str) -> Result<String> {
    match keyboard.answer(&printable(prompt)).await? {
        Typed::Line(line) => Ok(line),
        Typed::End => Ok(String::new()),
        Typed::Interrupt => Err(Failure::Stopped),
    }
}
