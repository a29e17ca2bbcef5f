//! The `Work` service: jobs, approvals, grants, schedules and tasks.

use std::time::Duration;

use odinn_core::{
    error::{Error, Kind, Result},
    json,
};
use odinn_domains::notices::config::Targets;
use odinn_engine::{approvals::Answer, cron::ScheduleFields, runs::NewGrant, tasks};
use odinn_proto::{self as proto, Empty, Id, replies::Condition, work_server::Work};
use serde_json::json;
use tonic::Request;

use super::{
    RpcDoor,
    convert::{self, ACTOR, Chunks, RpcResult},
};

#[tonic::async_trait]
impl Work for RpcDoor {
    type ListJobsStream = Chunks;
    type ListApprovalsStream = Chunks;

    async fn submit_job(&self, request: Request<proto::JobRequest>) -> RpcResult {
        let proto::JobRequest { task, timeout_ms } = request.into_inner();
        self.answer(async {
            let timeout = json::decode_field("timeout-ms", &json!(timeout_ms))?;
            self.services
                .jobs
                .submit(convert::run(task.unwrap_or_default())?, timeout)
                .await
        })
        .await
    }

    async fn list_jobs(&self, request: Request<proto::JobFilter>) -> RpcResult<Chunks> {
        let proto::JobFilter { status, limit } = request.into_inner();
        let listing = async {
            self.services
                .jobs
                .list(json::decode_field("status", &json!(status))?, limit)
                .await
        };
        self.chunks(listing.await.map_err(|error| self.refuse(error))?)
    }

    async fn get_job(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.jobs.get(&request.get_ref().id))
            .await
    }

    async fn get_job_result(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.jobs.result(&request.get_ref().id))
            .await
    }

    async fn wait_for_job(&self, request: Request<proto::WaitRequest>) -> RpcResult {
        let proto::WaitRequest { id, timeout_ms } = request.into_inner();
        let waiting = tokio::time::timeout(
            timeout_ms.map_or(Duration::MAX, Duration::from_millis),
            self.services.jobs.wait(&id),
        );
        let late = |_| {
            Error::new(Kind::Timeout, "the job has not ended yet")
                .hint("It goes on. Wait again, or cancel it.")
        };
        self.verdict(async { waiting.await.map_err(late)? }, |ended| ended.ok)
            .await
    }

    async fn cancel_job(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.jobs.cancel(request.into_inner().id))
            .await
    }

    async fn resolve_job(&self, request: Request<proto::Resolution>) -> RpcResult {
        let proto::Resolution { id, outcome, note } = request.into_inner();
        let found = json::decode(&json::to_object(&json!({"outcome": outcome, "note": note})));
        self.answer(async { self.services.jobs.resolve(id, found?, ACTOR).await })
            .await
    }

    async fn list_approvals(&self, _: Request<Empty>) -> RpcResult<Chunks> {
        self.chunks(self.services.executor.approvals())
    }

    async fn answer_approvals(&self, request: Request<proto::Answers>) -> RpcResult {
        let proto::Answers {
            ids,
            approved,
            grant_for,
            reason,
        } = request.into_inner();
        let jobs = &self.services.jobs;
        let answering = async {
            if let Some(length) = grant_for.filter(|_| approved) {
                jobs.grant_like(&ids, &length, ACTOR).await?;
            }
            let answer = match approved {
                true => Answer::Approve,
                false => Answer::Deny(json::decode_field("reason", &reason.into())?),
            };
            jobs.answer_each(&ids, answer, ACTOR).await
        };
        self.verdict(answering, |answers| answers.iter().all(|answer| answer.ok))
            .await
    }

    async fn add_grant(&self, request: Request<proto::GrantRequest>) -> RpcResult {
        let proto::GrantRequest {
            tool,
            workspace,
            path,
            expires_in,
        } = request.into_inner();
        let adding = self.services.executor.add_grant(
            ACTOR,
            NewGrant {
                tool,
                workspace: workspace.into(),
                path,
                expires_in,
            },
        );
        self.answer(async { Ok(json!({"ok": true, "grant": adding.await?})) })
            .await
    }

    async fn list_grants(&self, _: Request<Empty>) -> RpcResult {
        self.answer(self.services.executor.grants()).await
    }

    async fn revoke_grant(&self, request: Request<Id>) -> RpcResult {
        let revoking = self
            .services
            .executor
            .revoke_grant(ACTOR, request.into_inner().id);
        self.answer(async { Ok(json!({"ok": true, "grant": revoking.await?})) })
            .await
    }

    async fn add_schedule(&self, request: Request<proto::Schedule>) -> RpcResult {
        let request = request.into_inner();
        let has_no_way_out = request.deliver_to.is_none()
            && self
                .services
                .config
                .settings()
                .get::<Targets>()
                .0
                .is_empty();
        let advice = (request.text.is_some() && has_no_way_out).then(|| {
            "it will be in `odinn inbox`. To be told as well, run `odinn config notify add desktop here`.".into()
        });
        let mut reply = self
            .answer(async {
                let fields = ScheduleFields {
                    id: request.id.clone().map(TryInto::try_into).transpose()?,
                    ..fields(&request)?
                };
                self.services
                    .cron
                    .create(ACTOR, fields, Some(request.workspace.into()))
                    .await
                    .map(|saved| saved.with_next_runs(&request.machine_zone))
            })
            .await?;
        reply.get_mut().notices.extend(advice);
        Ok(reply)
    }

    async fn edit_schedule(&self, request: Request<proto::Schedule>) -> RpcResult {
        let request = request.into_inner();
        self.answer(async {
            self.services
                .cron
                .update(ACTOR, request.id().into(), fields(&request)?)
                .await
                .map(|saved| saved.with_next_runs(&request.machine_zone))
        })
        .await
    }

    async fn list_schedules(&self, _: Request<Empty>) -> RpcResult {
        self.answer(self.services.cron.list()).await
    }

    async fn remove_schedule(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.cron.remove(ACTOR, request.into_inner().id))
            .await
    }

    async fn run_schedule(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.cron.run_now(request.into_inner().id))
            .await
    }

    async fn list_tasks(&self, request: Request<proto::TaskFilter>) -> RpcResult {
        let proto::TaskFilter {
            q,
            status,
            category,
            include_system,
            page,
            page_size,
        } = request.into_inner();
        self.answer(async {
            let q = json::decode_field("query", &json!(q))?;
            tasks::list(
                &self.services.executor,
                tasks::Query {
                    q,
                    status,
                    category,
                    include_system,
                    page,
                    page_size,
                    ..Default::default()
                },
            )
            .await
        })
        .await
    }

    async fn get_task(&self, request: Request<Id>) -> RpcResult {
        self.answer(tasks::get(
            &self.services.executor,
            &self.services.jobs,
            &request.get_ref().id,
        ))
        .await
    }
}

fn fields(request: &proto::Schedule) -> Result<ScheduleFields> {
    let request = request.clone();
    let when_input = convert::input(request.when_input)?;
    Ok(ScheduleFields {
        id: None,
        version: None,
        name: request.name,
        schedule: request.schedule,
        r#in: request.r#in,
        at: request.at,
        hook: request.hook,
        watch: request.watch,
        timezone: request.timezone,
        tool: request.tool,
        input: request
            .input
            .map(|text| convert::input(Some(text)))
            .transpose()?,
        prompt: request.prompt,
        model: request.model,
        text: json::decode_field("text", &json!(request.text))?,
        when: request.when.map(|tool| Condition {
            tool,
            input: when_input,
        }),
        to_inbox: request.to_inbox,
        last_answer: request.last_answer,
        draft: request.draft,
        max_per_hour: json::decode_field("max-per-hour", &json!(request.max_per_hour))?,
        new_secret: Some(request.new_secret),
        enabled: request.enabled,
        deliver_to: request.deliver_to,
        timeout_ms: json::decode_field("timeout-ms", &json!(request.timeout_ms))?,
    })
}
