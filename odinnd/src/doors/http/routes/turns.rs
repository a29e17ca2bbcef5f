//! A session's turn, which goes on when its caller leaves.

use odinn_core::{
    error::Result,
    json::{self, Object},
};
use odinn_engine::{
    cron::AGENT,
    runs::{Caller, Request},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::doors::http::{api::Api, context::Context, openapi::Operation, reply::Events};

pub fn routes(api: Api) -> Api {
    let starting = Operation::new::<Question, Events>(
        "POST /sessions/{sessionId}/turn",
        "Has the model answer in a session. It sends a `turn` event, and then those of /run/stream.",
    );
    api.add(starting, start)
        .route(
            "GET /sessions/{sessionId}/turn",
            "Those events again, for the turn under way; none if there is none.",
            follow,
        )
        .route(
            "DELETE /sessions/{sessionId}/turn",
            "Stops the turn under way.",
            stop,
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Session {
    session_id: String,
}

/// It takes the other fields of `agent.run` too.
#[derive(JsonSchema)]
struct Question {
    #[schemars(rename = "prompt")]
    _prompt: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct TurnStopped {
    ok: bool,
    /// False if none was under way.
    stopped: bool,
}

async fn start(http: Context, mut input: Object) -> Result<Events> {
    let Session { session_id } = json::decode(&input)?;
    input.insert("converse".into(), true.into());
    let request = Request::new(AGENT, input, Caller::named(Context::ACTOR).composed());
    let frames = http.services.jobs.start_turn(session_id, request)?;
    Ok(Events::of_run(frames, http))
}

async fn follow(http: Context, Session { session_id }: Session) -> Result<Events> {
    Ok(Events::of_run(
        http.services.jobs.turns.follow(&session_id),
        http,
    ))
}

async fn stop(http: Context, Session { session_id }: Session) -> Result<TurnStopped> {
    Ok(TurnStopped {
        ok: true,
        stopped: http.services.jobs.turns.stop(&session_id),
    })
}
