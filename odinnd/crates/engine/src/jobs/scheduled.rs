//! What follows from a schedule's own call, in the commit that ends it: a changed condition queues
//! its sequel, and a tool's result goes to the inbox.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use odinn_core::{
    audit::{Event, EventType},
    error::{Kind, Result},
    json::Object,
};
use odinn_proto::replies::{NoticeKind, TaskResult};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    Jobs,
    table::{self, NewJob},
};
use crate::{
    occurrences::{
        Delivery,
        outcome::{self, Occurrence},
    },
    runs::{Attempt, Caller, CommitHook, Ending, Request, RunId, ScheduleRef, Sequel},
};

/// The tool of a schedule that has a prompt.
pub const AGENT: &str = "agent.run";

pub struct ScheduledRun {
    jobs: Arc<Jobs>,
    id: RunId,
    request: Request,
    schedule: Arc<ScheduleRef>,
}

/// Hands a model what has set its run off, as an attachment and so as untrusted. No other tool is
/// given any of it.
pub fn attach(tool: &str, input: &mut Object, news: &str) {
    if tool == AGENT {
        let own = input.get("attachment").and_then(|own| own.as_str());
        let all = Vec::from_iter(own.into_iter().chain([news])).join("\n\n");
        input.insert("attachment".into(), all.into());
    }
}

/// The job that the check with this id gives rise to, if its result has changed.
pub fn sequel_id(check_id: &str) -> RunId {
    RunId::made_here(format!("{check_id}:then"))
}

impl ScheduledRun {
    /// `None` unless the attempt is a schedule's own call.
    pub fn of(jobs: &Arc<Jobs>, attempt: &Attempt) -> Option<Self> {
        Some(Self {
            schedule: attempt.request.caller.own_schedule()?.clone(),
            jobs: jobs.clone(),
            id: attempt.id.clone(),
            request: attempt.request.clone(),
        })
    }

    /// Says whether the schedule needs no word of this ending, as it was a check that has been
    /// dealt with.
    pub async fn follow_up(&self, db: &mut SqliteConnection, ending: &Ending) -> Result<bool> {
        match (&self.schedule.sequel, ending) {
            (Some(sequel), ending) => match self.finding(ending)? {
                Some(finding) => self.compare(db, sequel, &finding).await.map(|()| true),
                None => Ok(false),
            },
            (None, Ending::Completed { live, .. }) if self.schedule.to_inbox => {
                self.deliver(db, live).await.map(|()| false)
            }
            (None, _) => Ok(false),
        }
    }

    fn view(&self, result: &TaskResult) -> Result<String> {
        let executor = &self.jobs.executor;
        let tool = executor.registry.get(&result.tool)?;
        Ok(tool.view_in_words(result.output.clone(), &executor.secrets.redactor()))
    }

    /// That a site is down or a file is gone is a result too. That policy refuses the check is not.
    fn finding(&self, ending: &Ending) -> Result<Option<String>> {
        let tool = &self.request.tool;
        Ok(match ending {
            Ending::Completed { live, .. } => {
                Some(format!("{tool} now gives:\n{}", self.view(live)?))
            }
            Ending::Stopped { error, .. }
                if matches!(
                    error.kind,
                    Kind::Invalid | Kind::NotFound | Kind::Remote | Kind::Timeout
                ) =>
            {
                let cause = self.jobs.executor.secrets.redactor().describe(error);
                Some(format!("{tool} now fails: {cause}"))
            }
            _ => None,
        })
    }

    async fn compare(
        &self,
        db: &mut SqliteConnection,
        sequel: &Sequel,
        finding: &str,
    ) -> Result<()> {
        let executor = &self.jobs.executor;
        let schedule_id = &self.schedule.id;
        let now = executor.clock.now();
        let sequel_id = sequel_id(self.id.as_str());
        let changed = sqlx::query(
            "UPDATE schedules SET seen_digest = ?1, last_job = ?2
             WHERE id = ?3 AND seen_digest IS NOT ?1",
        )
        .bind(executor.audit.private_key().digest(finding))
        .bind(sequel_id.as_str())
        .bind(schedule_id)
        .execute(&mut *db)
        .await?;
        if changed.rows_affected() == 0 {
            // So that the check's own job is not counted as well.
            sqlx::query("UPDATE schedules SET last_job = NULL WHERE id = ? AND last_job = ?")
                .bind(schedule_id)
                .bind(self.id.as_str())
                .execute(&mut *db)
                .await?;
            return outcome::note(db, schedule_id, Some(now), Occurrence::Completed).await;
        }

        let mut job = NewJob::new(
            executor,
            self.request_for(sequel, sequel_id, finding),
            sequel.timeout_ms,
        );
        job.occurrence = Some((schedule_id.clone(), now));
        match table::insert(db, &job).await {
            Err(full) if full.kind == Kind::Busy => {
                outcome::note(
                    db,
                    schedule_id,
                    Some(now),
                    Occurrence::Failed(&full.message),
                )
                .await
            }
            inserted => inserted.map(|_| self.jobs.wake()),
        }
    }

    fn request_for(&self, sequel: &Sequel, id: RunId, finding: &str) -> Request {
        let mut input = sequel.input.clone();
        attach(&sequel.tool, &mut input, finding);
        let schedule = ScheduleRef {
            sequel: None,
            ..(*self.schedule).clone()
        };
        Request {
            id: Some(id),
            tool: sequel.tool.clone(),
            input,
            caller: Caller {
                schedule: Some(Arc::new(schedule)),
                ..self.request.caller.clone()
            },
            reason: self.request.reason.clone(),
        }
    }

    async fn deliver(&self, db: &mut SqliteConnection, result: &TaskResult) -> Result<()> {
        let caller = &self.request.caller;
        let declaration = self.jobs.executor.registry.get(&result.tool)?.declaration;
        let text = format!("{}:\n\n{}", result.tool, fenced(&self.view(result)?));
        let session_id = match self.schedule.asked_in(db).await? {
            Some(session_id) => session_id,
            None => self.schedule.own_session(db, &caller.actor).await?,
        };
        let delivery = Delivery {
            schedule: &self.schedule,
            kind: NoticeKind::Answer,
            run_id: self.id.as_str(),
            text: &self.schedule.marked(&text),
            exposure: declaration.content.into(),
            chat: caller.reply_to.as_ref(),
        };
        delivery.post(db, &session_id).await
    }
}

/// A session's messages are read as Markdown.
fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or_default().max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// For a run that is no job, as a job tells its schedule by itself.
impl CommitHook for ScheduledRun {
    fn on_commit<'a>(
        &'a self,
        db: &'a mut SqliteConnection,
        ending: &'a Ending,
    ) -> BoxFuture<'a, Result<Vec<Event>>> {
        Box::pin(async move {
            if ending.waits() || self.follow_up(db, ending).await? {
                return Ok(Vec::new());
            }
            let executor = &self.jobs.executor;
            let mut events = Vec::new();
            let cause;
            let occurrence = match ending {
                Ending::Stopped { error, .. } => {
                    cause = executor.kept_cause(&self.request.tool, error);
                    Occurrence::Failed(&cause)
                }
                Ending::Interrupted => {
                    let subject = executor.subject(self.id.as_str(), &self.request);
                    let event = Event::new(EventType::Cancelled, &subject, &json!({}));
                    events.push(event.saying("the run was cancelled".into()));
                    match self.jobs.stop.is_cancelled() {
                        true => Occurrence::Cancelled("the daemon stopped while it ran"),
                        false => Occurrence::Failed("the run took more than its time limit"),
                    }
                }
                _ => Occurrence::Completed,
            };
            outcome::note(
                db,
                &self.schedule.id,
                Some(executor.clock.now()),
                occurrence,
            )
            .await?;
            Ok(events)
        })
    }
}
