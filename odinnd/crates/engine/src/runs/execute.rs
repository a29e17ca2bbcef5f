//! Running a tool that has been admitted, and finding out how it has ended.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use odinn_core::{
    audit::{EventType, Uncommitted},
    error::{Error, Kind, Result},
    json::Object,
};

use super::{
    Call, CommitExtras, Ending, Executor, Product, Projection, Request, RunId, TaskResult, Tool,
    tool::{Change, Step},
    trail::Trail,
};
use crate::{
    approvals::pause::{Pause, PausedRun},
    gate::Declaration,
};

/// How a tool's own code has ended.
enum Exit {
    Reached(Step),
    Failed(Error),
    Panicked,
    Cancelled,
}

impl Executor {
    pub(super) async fn execute(
        &self,
        tool: &Tool,
        call: Call,
        mut request: Request,
        mut extras: CommitExtras,
        mut trail: Trail,
    ) -> Result<Ending> {
        let id = call.id.clone();
        let workspace = call.site.root.clone();
        let intent = call.intent.clone();
        intent.open_with(std::mem::take(&mut trail.events));
        let exit = run(tool, call, &request.input).await;

        let Uncommitted {
            opening,
            declared,
            final_writes,
        } = intent.finish();
        trail.events = opening;
        extras.final_writes.extend(final_writes);
        let without_outcome = declared.then(|| trail.clone());

        let ending = match exit {
            Exit::Reached(Step::Done(product)) => {
                completed(&id, tool.declaration, &tool.record, product, &mut trail)
            }
            Exit::Reached(Step::Commit(change)) => {
                match self
                    .commit_change(tool, id, change, extras.clone(), trail.clone())
                    .await
                {
                    Err(error) if error.kind != Kind::Unavailable => trail.end_with(error),
                    committed => return committed,
                }
            }
            Exit::Reached(Step::Pause {
                mut children,
                state,
                so_far,
            }) => {
                trail.paused(&mut children);
                request.caller.workspace = Some(workspace);
                let paused = PausedRun { request, state };
                let so_far = so_far.into_result(&id, tool.declaration);
                let key = self.audit.private_key();
                Ending::Paused(Box::new(Pause::new(
                    &trail.subject,
                    &paused,
                    so_far,
                    children,
                    &key,
                )))
            }
            Exit::Failed(error) => trail.end_with(error),
            Exit::Panicked => {
                let kind = if declared {
                    Kind::Uncertain
                } else {
                    Kind::Internal
                };
                trail.end_with(Error::new(kind, "a bug in the tool stopped this run"))
            }
            Exit::Cancelled => {
                // A hook says for itself where that leaves the run.
                if extras.hook.is_none() {
                    trail.stopped(EventType::Cancelled, &Error::cancelled());
                }
                Ending::Interrupted
            }
        };
        match without_outcome {
            Some(without_outcome) => {
                self.commit_after_effect(extras, ending, trail, without_outcome)
                    .await
            }
            None => self.commit(extras, ending, trail).await,
        }
    }

    /// A change to the database and the record of its run are one commit.
    async fn commit_change(
        &self,
        tool: &Tool,
        id: RunId,
        change: Change,
        extras: CommitExtras,
        mut trail: Trail,
    ) -> Result<Ending> {
        let declaration = tool.declaration;
        let record = tool.record;
        let committing = self.audit.transact(move |db| {
            Box::pin(async move {
                let ending = completed(&id, declaration, &record, change(db).await?, &mut trail);
                extras.write(db, ending, trail).await
            })
        });
        let ending = committing.await?;
        if tool.removes {
            self.note_removal();
        }
        tool.follow_up().await;
        Ok(ending)
    }
}

async fn run(tool: &Tool, call: Call, input: &Object) -> Exit {
    let cancel = call.cancel.clone();
    let running = AssertUnwindSafe(tool.run(call, input)).catch_unwind();
    let outcome = if tool.acts {
        Some(running.await)
    } else {
        cancel.run_until_cancelled(running).await
    };
    match outcome {
        Some(Ok(Ok(step))) => Exit::Reached(step),
        Some(Ok(Err(error))) if error.kind == Kind::Uncertain || !cancel.is_cancelled() => {
            Exit::Failed(error)
        }
        Some(Err(_panic)) => Exit::Panicked,
        Some(Ok(Err(_))) | None => Exit::Cancelled,
    }
}

fn completed(
    id: &RunId,
    tool: &Declaration,
    record: &Projection,
    product: Product,
    trail: &mut Trail,
) -> Ending {
    let recorded = Product::plain(trail.completed(record, &product.output));
    let recorded = TaskResult {
        content_unavailable_on_replay: record.drops_content,
        ..recorded.into_result(id, tool)
    };
    Ending::Completed {
        live: Box::new(product.into_result(id, tool)),
        recorded: Box::new(recorded),
    }
}
