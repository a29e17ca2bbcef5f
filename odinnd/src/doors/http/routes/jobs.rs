//! Jobs, approvals, grants and tasks.

use futures_util::{StreamExt, stream};
use odinn_core::{
    error::{Error, Result},
    json::{self, Nothing, Object},
};
use odinn_engine::{
    approvals::{Approval, Reason},
    jobs::{Job, JobReply, JobStatus, Resolution, Timeout},
    runs::{Caller, NewGrant, TaskResult},
    tasks,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Id;
use super::runs::Task;
use crate::{
    doors::http::{
        api::Api,
        context::Context,
        openapi::Operation,
        reply::{Accepted, Pieces, Rows},
    },
    extensions::graphs,
};

const OPERATOR: &str = Context::ACTOR;

pub fn routes(api: Api) -> Api {
    let api = api
        .add(
            Operation::new::<Submission, Accepted<JobReply>>(
                "POST /jobs",
                "Queues a call. Its fields may also be in `task`.",
            ),
            submit,
        )
        .route(
            "GET /jobs",
            "The 500 jobs most recently updated, latest first.",
            list,
        )
        .route("GET /jobs/{id}", "One job.", |http, Id { id }| async move {
            http.services.jobs.get(&id).await
        })
        .route(
            "GET /jobs/{id}/result",
            "A job's live result, while it is kept.",
            |http, Id { id }| async move { http.services.jobs.result(&id).await },
        )
        .route(
            "POST /jobs/{id}/cancel",
            "Cancels a job, unless it has ended.",
            |http, Id { id }| async move { http.services.jobs.cancel(id).await },
        )
        .route(
            "POST /jobs/{id}/resolve",
            "Records what became of a job that needs review.",
            |http, Resolve { id, found }| async move {
                http.services.jobs.resolve(id, found, OPERATOR).await
            },
        );
    [approvals, grants, tasks]
        .into_iter()
        .fold(api, |api, routes| routes(api))
}

fn approvals(api: Api) -> Api {
    api.route("GET /approvals", "The oldest 500 calls that wait, each with its input.",
|http, Nothing {}| async move { Ok(Rows::<Approval>::new(http.services.executor.approvals())) })
.route("POST /approvals/{id}/approve", "Runs a call that waits, and gives its result.", approve)
.route("POST /approvals/{id}/deny", "Refuses a call that waits.", |http, Deny { id, reason }| async move { http.services.jobs.deny(id, OPERATOR, reason).await })
}

async fn approve(http: Context, Approve { id, grant_for }: Approve) -> Result<TaskResult> {
    let jobs = &http.services.jobs;
    if let Some(length) = grant_for {
        jobs.grant_like(std::slice::from_ref(&id), &length, OPERATOR)
            .await?;
    }
    jobs.approve(id, OPERATOR).await
}

fn grants(api: Api) -> Api {
    api.route(
        "GET /grants",
        "The grants in force, oldest first.",
        |http, Nothing {}| async move { http.services.executor.grants().await },
    )
    .route(
        "POST /grants",
        "Lets one tool run unasked in the assigned workspace.",
        |http,
         Granting {
             tool,
             path,
             expires_in,
         }| async move {
            let executor = &http.services.executor;
            executor
                .add_grant(
                    OPERATOR,
                    NewGrant {
                        tool,
                        workspace: executor.assigned.get(),
                        path,
                        expires_in,
                    },
                )
                .await
        },
    )
    .route(
        "DELETE /grants/{id}",
        "Ends a grant.",
        |http, Id { id }| async move { http.services.executor.revoke_grant(OPERATOR, id).await },
    )
}

fn tasks(api: Api) -> Api {
    api.route(
        "GET /tasks",
        "A page of runs and jobs, latest first.",
        |http, query: tasks::Query| async move { tasks::list(&http.services.executor, query).await },
    )
    .route(
        "GET /activity",
        "How many runs there were on each of the last days.",
        |http, span: tasks::Span| async move {
            tasks::Days::until(&http.services.executor.readers, http.services.executor.clock.now(), span)
                .await
        },
    )
    .route("GET /tasks/{id}", "All that is known of one run or job.", |http, Id { id }| async move {
        tasks::get(&http.services.executor, &http.services.jobs, &id).await
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Approve {
    id: String,
    /// Also grant the tool, in the folder of this call, for so long, such as `1h`.
    grant_for: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Granting {
    tool: String,
    /// Only calls whose paths all lie in this folder.
    path: Option<String>,
    /// Such as `90m` or `2d`.
    expires_in: String,
}

#[derive(Deserialize, JsonSchema)]
struct Deny {
    id: String,
    /// What the model that made the call is told.
    reason: Option<Reason>,
}

#[derive(Deserialize, JsonSchema)]
struct Resolve {
    id: String,
    #[serde(flatten)]
    found: Resolution,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Submission {
    #[serde(flatten)]
    task: Task,
    /// For each attempt. A tool that needs longer has a default of its own.
    timeout_ms: Option<Timeout>,
}

#[derive(Deserialize, JsonSchema)]
struct Listing {
    status: Option<JobStatus>,
    limit: Option<u32>,
}

/// Only its schema is used: the reply is sent piece by piece.
#[derive(JsonSchema)]
struct JobList {
    #[schemars(rename = "jobs")]
    _jobs: Vec<Job>,
}

async fn submit(http: Context, mut body: Object) -> Result<Accepted<JobReply>> {
    if graphs::is_meant(&body) {
        let reply = graphs::submit(
            &http.services,
            &body,
            http.id_or_key(None)?,
            Caller::named(OPERATOR),
        )
        .await?;
        return Ok(Accepted {
            is_new: !reply.replayed,
            reply,
        });
    }
    match body.shift_remove("task") {
        Some(Value::Object(mut task)) => {
            task.extend(
                body.into_iter()
                    .filter(|(name, _)| ["id", "timeoutMs"].contains(&name.as_str())),
            );
            body = task;
        }
        None | Some(Value::Null) => {}
        Some(_) => return Err(Error::invalid_field("task", "expected an object")),
    }
    let Submission { task, timeout_ms } = json::decode(&body)?;
    let reply = http
        .services
        .jobs
        .submit(task.into_request(&http)?, timeout_ms)
        .await?;
    Ok(Accepted {
        is_new: !reply.replayed,
        reply,
    })
}

async fn list(http: Context, Listing { status, limit }: Listing) -> Result<Pieces<JobList>> {
    let piece = |text: &str| stream::iter([Ok(text.to_owned())]);
    Ok(Pieces::new(
        piece("{\"jobs\":")
            .chain(http.services.jobs.list(status, limit).await?)
            .chain(piece("}")),
    ))
}
