use std::{pin::pin, time::Duration};

use clap::{Args, Subcommand};
use odinn_proto::{
    Document, Id, JobFilter, JobRequest, Resolution, RunRequest, TaskFilter, WaitRequest,
    replies::{self, JobReply, JobStatus},
    work_client::WorkClient,
};
use tonic::{Response, transport::Channel};

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{ToolInput, Workspace},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Job {
    /// Queue a tool call that outlasts this command, a restart and a crash
    Submit(Submit),
    /// List jobs, the most recently updated first
    List {
        /// Only jobs in this state
        #[arg(long, value_parser = ["queued", "running", "awaiting-approval", "cancelling", "completed", "failed", "cancelled", "needs-review"])]
        status: Option<String>,
        /// How many to list, up to 500
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Print a job
    Show(JobId),
    /// Print a job's live result, which is kept in memory for a while
    Result(JobId),
    /// Wait for a job to end, and fail unless it completed
    Wait {
        #[command(flatten)]
        job: JobId,
        /// Give up waiting after so long
        #[arg(long, value_name = "N")]
        timeout_ms: Option<u64>,
    },
    /// Cancel a job, unless it has ended
    Cancel(JobId),
    /// Record what became of a job or a run that needs review
    Resolve {
        #[command(flatten)]
        job: JobId,
        /// What you found; completed if it took effect
        #[arg(long, value_parser = ["completed", "failed", "cancelled"])]
        outcome: String,
        /// How you know, for the record
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
}

#[derive(Args)]
pub struct JobId {
    /// The job's id
    id: String,
}

#[derive(Args)]
pub struct Submit {
    /// The tool's name, as `odinn tools` lists it
    #[arg(long)]
    tool: String,

    #[command(flatten)]
    input: ToolInput,

    #[command(flatten)]
    workspace: Workspace,

    /// An id for the job; the same call with the same id is queued only once
    #[arg(long)]
    id: Option<String>,

    /// Why it is run, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// How long each attempt may take [default: 120000, or what the tool needs]
    #[arg(long, value_name = "N")]
    timeout_ms: Option<u64>,

    /// Wait for it to end, as `job wait` does
    #[arg(long)]
    wait: bool,
}

impl Job {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut work = daemon.work().await?;
        output::document(match self {
            Self::Submit(Submit {
                tool,
                input,
                workspace,
                id,
                reason,
                timeout_ms,
                wait,
            }) => {
                let task = RunRequest {
                    tool,
                    input: input.read()?,
                    workspace: workspace.path()?,
                    id,
                    reason,
                    all_pages: false,
                };
                let submitted = work
                    .submit_job(JobRequest {
                        task: Some(task),
                        timeout_ms,
                    })
                    .await?;
                if wait {
                    let JobReply { job, .. } = output::read(&submitted)?;
                    wait_for(work, job.id, None).await?
                } else {
                    submitted
                }
            }
            Self::List { status, limit } => {
                return output::pieces(work.list_jobs(JobFilter { status, limit }).await?).await;
            }
            Self::Show(JobId { id }) => work.get_job(Id { id }).await?,
            Self::Result(JobId { id }) => work.get_job_result(Id { id }).await?,
            Self::Wait {
                job: JobId { id },
                timeout_ms,
            } => wait_for(work, id, timeout_ms).await?,
            Self::Cancel(JobId { id }) => work.cancel_job(Id { id }).await?,
            Self::Resolve {
                job: JobId { id },
                outcome,
                note,
            } => {
                work.resolve_job(Resolution {
                    id,
                    outcome,
                    note: note.unwrap_or_default(),
                })
                .await?
            }
        })
    }
}

/// A job that waits for the very person who waits for it would look hung, so that is said.
async fn wait_for(
    mut work: WorkClient<Channel>,
    id: String,
    timeout_ms: Option<u64>,
) -> Result<Response<Document>> {
    let mut waiter = work.clone();
    let mut waiting = pin!(waiter.wait_for_job(WaitRequest {
        id: id.clone(),
        timeout_ms
    }));
    loop {
        if let Ok(ended) = tokio::time::timeout(Duration::from_secs(1), &mut waiting).await {
            return Ok(ended?);
        }
        let job: replies::Job = output::read(&work.get_job(Id { id: id.clone() }).await?)?;
        if job.status == JobStatus::AwaitingApproval {
            output::notices(&[
                "the job waits for approval. See `odinn approvals` in another terminal.".into(),
            ]);
            return Ok(waiting.await?);
        }
    }
}

#[derive(Args)]
pub struct Tasks {
    /// Print all that is known of this one
    id: Option<String>,

    /// Only tasks whose tool, message, actor or category holds this text
    #[arg(short, long, alias = "q", value_name = "TEXT")]
    query: Option<String>,

    /// One status, or the group `active` or `review`
    #[arg(long)]
    status: Option<String>,

    /// Only tasks of this category
    #[arg(long, value_parser = ["all", "user", "automation", "agent", "system"])]
    category: Option<String>,

    /// Also list the gateway's own listing reads
    #[arg(long)]
    include_system: bool,

    /// Which page, from 1
    #[arg(long, value_name = "N")]
    page: Option<i64>,

    /// How many on a page, from 5 to 100 [default: 25]
    #[arg(long, value_name = "N")]
    page_size: Option<i64>,
}

impl Tasks {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self {
            id,
            query: q,
            status,
            category,
            include_system,
            page,
            page_size,
        } = self;
        let mut work = daemon.work().await?;
        output::document(match id {
            Some(id) => work.get_task(Id { id }).await?,
            None => {
                work.list_tasks(TaskFilter {
                    q,
                    status,
                    category,
                    include_system,
                    page,
                    page_size,
                })
                .await?
            }
        })
    }
}
