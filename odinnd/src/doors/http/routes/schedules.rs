//! Schedules, and the hooks that set some of them off.

use axum::{extract::Request, http::StatusCode};
use odinn_core::{
    error::{Error, Result},
    json::{self, Nothing, Object},
};
use odinn_engine::{
    cron::{Hooked, MAX_HOOK_BYTES, SavedSchedule, ScheduleFields, TriggerInput},
    jobs::JobReply,
};
use odinn_proto::replies::Upcoming;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::doors::http::{
    api::Api,
    context::Context,
    guard::{HOOKS, bearer},
    input,
    openapi::Operation,
    reply::{Accepted, Refusal},
};

const OPERATOR: &str = Context::ACTOR;

pub fn routes(api: Api) -> Api {
    api.route("GET /cron/preview", "A schedule in words, and its next times.", preview)
        .route("GET /cron", "Every schedule.", |http, Nothing {}| async move { http.services.cron.list().await })
        .route("POST /cron", "Makes a schedule or a reminder.", create)
        .add(
            Operation::new::<ScheduleFields, SavedSchedule>("PATCH /cron/{scheduleId}", "Changes all the given fields, or none."),
            edit,
        )
        .route("DELETE /cron/{scheduleId}", "Removes a schedule.", |http, Schedule { schedule_id }| async move {
            http.services.cron.remove(OPERATOR, schedule_id).await
        })
        .route(
            "POST /cron/{scheduleId}/run",
            "Runs a schedule's call now.",
            |http, Schedule { schedule_id }| async move { http.services.cron.run_now(schedule_id).await },
        )
        .route("POST /cron/{scheduleId}/start", "The same as a job, unless the schedule has one that has not ended.", start)
        .add_raw(
            Operation::new::<Nothing, Accepted<Hooked>>(
                "POST /hooks/{name}",
                "Starts a hook's work. The bearer is the hook's own secret, and the body any text.",
            ),
            call_hook,
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Schedule {
    schedule_id: String,
}

async fn preview(http: Context, trigger: TriggerInput) -> Result<Upcoming> {
    trigger.upcoming(http.services.executor.clock.now())
}

async fn create(http: Context, fields: ScheduleFields) -> Result<SavedSchedule> {
    http.services.cron.create(OPERATOR, fields, None).await
}

async fn edit(http: Context, mut body: Object) -> Result<SavedSchedule> {
    let Schedule { schedule_id } = json::decode(&body)?;
    body.shift_remove("scheduleId");
    http.services
        .cron
        .update(OPERATOR, schedule_id, json::decode(&body)?)
        .await
}

async fn start(http: Context, Schedule { schedule_id }: Schedule) -> Result<Accepted<JobReply>> {
    let reply = http.services.cron.start_now(OPERATOR, schedule_id).await?;
    Ok(Accepted {
        is_new: !reply.replayed,
        reply,
    })
}

async fn call_hook(http: Context, request: Request) -> Result<Accepted<Hooked>, Refusal> {
    let name = request.uri().path().trim_start_matches(HOOKS);
    let secret = bearer(request.headers()).unwrap_or_default();
    let Some(hook) = http.services.cron.open_hook(name, secret).await? else {
        let error = Error::invalid("no hook has that name and that secret").hint(
            "Send the hook's secret as the bearer. `odinn cron edit --new-secret` makes another.",
        );
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, error));
    };
    let body = input::read_bytes(request.into_body(), MAX_HOOK_BYTES).await?;
    let reply = hook
        .start(&String::from_utf8_lossy(&body), http.id_or_key(None)?)
        .await?;
    Ok(Accepted {
        is_new: !reply.replayed,
        reply,
    })
}
