//! A turn in a draft: getting it one, and putting the outcome before the owner.

use std::sync::Arc;

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::{
    drafts::{NewDraft, OpenDraft, table},
    files::workspace,
    records::new_id,
    sandbox::workbench::{SKILLS, Shift, Workbench},
};
use odinn_engine::runs::{Attempt, Call, Ending, Exposure, ModelsChoice, Observer};
use odinn_proto::replies::{Draft, DraftOutcome};
use serde_json::json;

use super::task::Task;
use crate::tools::{drafts, skills, workbench};

const MAX_NAMED_PATHS: usize = 30;

/// One stretch of a turn. It has to be left, by [`Self::pause`], [`Self::finish`] or
/// [`Self::abandon`].
pub struct Drafting {
    pub id: String,
    draft: Arc<OpenDraft>,
    shift: Arc<Shift>,
}

/// What the model of a new turn is to know.
pub struct DraftBriefing {
    pub words: String,
    pub can_run_commands: bool,
    pub exposure: Exposure,
}

/// What has come of a turn.
#[derive(Default)]
pub struct Finished {
    pub outcome: Option<DraftOutcome>,
    /// For the owner, where there is no question to tell them.
    pub notice: Option<String>,
}

impl Drafting {
    /// Moves `call` into the draft that `task` means, if it means one.
    pub async fn begin(
        call: &mut Call,
        workbench: &Workbench,
        task: &mut Task,
    ) -> Result<Option<(Self, DraftBriefing)>> {
        if task.compact || !task.draft && task.draft_id.is_none() {
            return Ok(None);
        }
        drafts::require(call, drafts::APPLY)?;
        let earlier = earlier_draft(call, task).await?;
        let Call { executor, site, .. } = &*call;
        let (id, draft) = match &earlier {
            Some(Draft { id, .. }) => (
                id.clone(),
                executor.drafts.take_up(&executor.audit, site, id).await?,
            ),
            None => {
                let id = new_id("draft");
                let new = NewDraft {
                    id: id.clone(),
                    run_id: call.id.to_string(),
                    session_id: task
                        .session_id
                        .clone()
                        .filter(|_| task.converse)
                        .map(Into::into),
                    request: task.request(),
                };
                (id, executor.drafts.begin(&executor.audit, site, new).await?)
            }
        };
        let drafting = Self::new(call, workbench, id, draft);
        let briefing = drafting.briefing(call, workbench, task, earlier).await?;
        Ok(Some((drafting, briefing)))
    }

    /// After a pause.
    pub async fn resume(call: &mut Call, workbench: &Workbench, id: &str) -> Result<Self> {
        let draft = call
            .executor
            .drafts
            .take_up(&call.executor.audit, &call.site, id)
            .await?;
        Ok(Self::new(call, workbench, id.into(), draft))
    }

    fn new(call: &mut Call, workbench: &Workbench, id: String, draft: Arc<OpenDraft>) -> Self {
        call.move_into(draft.clone());
        Self {
            id,
            shift: workbench.begin_shift(&draft),
            draft,
        }
    }

    async fn briefing(
        &self,
        call: &Call,
        workbench: &Workbench,
        task: &Task,
        earlier: Option<Draft>,
    ) -> Result<DraftBriefing> {
        let can_run_commands = call.may_use(workbench::RUN)
            && workbench
                .check(&call.settings, self.draft.workspace())
                .await
                .is_ok();
        let mut words = String::from(
            "You work in a draft: a private copy of the workspace. Edit without asking. The owner \
             reviews all changes together once you have answered, so end with a short account of them.",
        );
        words += match (can_run_commands, call.may_use(skills::LOAD)) {
            (false, _) => " You cannot run commands, so say what is untested.".into(),
            (true, false) => " Check your work with workbench_run.".into(),
            (true, true) => format!(
                " Check your work with workbench_run. A skill's files are in {SKILLS}/NAME there."
            ),
        }
        .as_str();

        let mut exposure = Exposure::NONE;
        if let Some(earlier) = earlier {
            let edits = self.draft.differences().await?.edits;
            words += &list(
                " The draft already changes",
                edits.into_iter().map(|edit| edit.entry.path).collect(),
            );
            let remarks =
                table::remarks(&mut *call.executor.readers.acquire().await?, &self.id).await?;
            words += &list(
                " The owner has changed these too, so settle any conflict that is marked in them",
                remarks.conflicts.0,
            );
            if earlier.session_id.is_none()
                || earlier.session_id.as_deref() != task.session_id.as_deref()
            {
                words += &format!("\nIt was begun for this request: {}", earlier.request);
                words.extend(
                    earlier
                        .summary
                        .map(|summary| format!("\nYou then said: {summary}")),
                );
                // Nothing tells what that turn had read.
                exposure = Exposure::PRIVATE | Exposure::UNTRUSTED;
            }
        }
        Ok(DraftBriefing {
            words,
            can_run_commands,
            exposure,
        })
    }

    /// The turn is certain to run, so what was asked about the draft before is out of date.
    pub async fn start(&self, call: &Call) -> Result<()> {
        drafts::withdraw_question(call, &self.id, "a turn has taken the draft up again").await?;
        let id = self.id.clone();
        let run_id = call.id.to_string();
        call.executor
            .audit
            .change(move |db| Box::pin(async move { table::begin_turn(db, &id, &run_id).await }))
            .await
    }

    /// For a turn that could not start.
    pub async fn abandon(self, call: &Call) -> Result<()> {
        self.leave(call, true).await?;
        call.executor
            .audit
            .change(move |db| Box::pin(async move { table::delete_if_empty(db, &self.id).await }))
            .await
    }

    pub async fn pause(self, call: &Call) -> Result<()> {
        self.leave(call, false).await
    }

    /// With an `answer`, the owner is asked whether to apply the draft. Without one, it only stays.
    pub async fn finish(self, call: &Call, answer: Option<&str>) -> Result<Finished> {
        self.leave(call, true).await?;
        let mut review = review_attempt(call);
        let key = call.key.clone();
        let id = self.id.clone();
        let summary = answer.map(String::from);
        let review_id = review.id.to_string();
        let ending = call.executor.audit.change(move |db| {
            Box::pin(async move {
                let left_out = table::remarks(db, &id).await?.left_out.0;
                table::end_turn(db, &key, &id, summary.as_deref(), &review_id).await?;
                Ok((table::paths(db, &id).await?, left_out))
            })
        });
        let (paths, left_out) = ending.await?;
        if paths.is_empty() {
            let reasons = left_out
                .into_iter()
                .map(|left| format!("{} ({})", left.path, left.reason));
            let notice = list(
                "The draft has no change to review. It had to leave out",
                reasons.collect(),
            );
            return Ok(Finished {
                outcome: None,
                notice: Some(notice).filter(|notice| !notice.is_empty()),
            });
        }

        let id = self.id;
        let mut outcome = DraftOutcome {
            id: id.clone(),
            paths: paths.len() as u32,
            approval: None,
        };
        let mut notice = Some(format!(
            "Its changes are kept in a draft. See `odinn draft show {id}`."
        ));
        if answer.is_some() {
            review.request.input = json::to_object(&json!({"draftId": id, "paths": paths}));
            match call.executor.attempt(review).await {
                Ok(Ending::Waiting(question)) => {
                    outcome.approval = Some(question.approval);
                    notice = None;
                }
                ended => {
                    let cause = ended
                        .and_then(Ending::into_result)
                        .err()
                        .map(|error| call.executor.secrets.redactor().describe(&error));
                    notice = notice.map(|kept| {
                        format!(
                            "No review could be asked for: {}. {kept}",
                            cause.unwrap_or_default()
                        )
                    });
                }
            }
        }
        Ok(Finished {
            outcome: Some(outcome),
            notice,
        })
    }

    /// The container goes first, so that nothing changes the copy while it is read.
    async fn leave(&self, call: &Call, is_over: bool) -> Result<()> {
        let executor = &call.executor;
        self.shift.end(&executor.audit).await;
        executor
            .drafts
            .leave(&executor.audit, &self.draft, is_over)
            .await
    }
}

/// A task that names a draft goes on in that draft's conversation, unless it has its own.
async fn earlier_draft(call: &Call, task: &mut Task) -> Result<Option<Draft>> {
    let db = &mut *call.executor.readers.acquire().await?;
    let id = match (
        &task.draft_id,
        task.session_id.as_deref().filter(|_| task.converse),
    ) {
        (Some(id), _) => Some(id.to_string()),
        (None, Some(session_id)) => {
            table::of_session(db, session_id, &workspace::real_folder(&call.site.root)?).await?
        }
        (None, None) => None,
    };
    let Some(id) = id else { return Ok(None) };
    let draft = table::get(db, &call.key, &id).await?;
    if let Some(session_id) = draft
        .session_id
        .clone()
        .filter(|_| task.session_id.is_none())
    {
        task.session_id = Some(session_id.try_into().map_err(Error::internal)?);
        task.converse = true;
    }
    Ok(Some(draft))
}

/// The question outlives the turn, and nothing waits for its answer.
fn review_attempt(call: &Call) -> Attempt {
    let mut attempt = Attempt {
        observer: Observer::default(),
        cancel: call.executor.new_cancel_token(),
        ..call.child(drafts::APPLY, json::Object::new())
    };
    let caller = &mut attempt.request.caller;
    caller.draft = None;
    caller.submitted = false;
    caller.is_detached = true;
    caller.bounds.cannot_wait = false;
    caller.model = Some(ModelsChoice {
        exposure: Exposure::UNTRUSTED,
        was_offered: true,
        has_safe_address: false,
    });
    attempt
}

/// Empty if there are no `items`.
fn list(heading: &str, mut items: Vec<String>) -> String {
    if items.is_empty() {
        return String::new();
    }
    let more = items.len().saturating_sub(MAX_NAMED_PATHS);
    items.truncate(MAX_NAMED_PATHS);
    items.extend((more > 0).then(|| format!("and {more} more")));
    format!("{heading}: {}.", items.join(", "))
}
