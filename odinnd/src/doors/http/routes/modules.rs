//! The advanced services and the plugin modules. All but the graphs' routes are tools, and give
//! their bare output.

use odinn_core::{error::Result, json::Object};
use odinn_engine::runs::{Caller, Ledger, Registry};
use serde_json::Value;

use super::Id;
use crate::{
    doors::http::{api::Api, context::Context, openapi::Operation, reply::Accepted},
    extensions::{
        graphs::{self, Filter, NodeCheckpoint, Reassignment},
        proof::{self, Contract},
    },
};

const ROUTES: [(&str, &str); 16] = [
    ("GET /proof/{runId}", "proof.show"),
    ("POST /policy/evaluate", "policy.evaluate"),
    ("POST /routing/observe", "routing.observe"),
    ("GET /routing/stats", "routing.stats"),
    ("POST /routing/choose", "routing.choose"),
    ("POST /capabilities/issue", "capability.issue"),
    ("POST /capabilities/use", "capability.use"),
    ("GET /capabilities/{runId}", "capability.list"),
    ("POST /capabilities/{id}/revoke", "capability.revoke"),
    ("POST /capsules/export", "capsule.export"),
    ("POST /capsules/verify", "capsule.verify"),
    ("POST /capsules/replay", "capsule.replay"),
    ("POST /counterfactual", "counterfactual.create"),
    (
        "POST /counterfactual/{groupId}/execute",
        "counterfactual.execute",
    ),
    ("GET /counterfactual/{groupId}", "counterfactual.compare"),
    (
        "POST /counterfactual/{groupId}/select",
        "counterfactual.select",
    ),
];

pub fn routes(api: Api, tools: &Registry) -> Api {
    let operation = |route, name| {
        Operation::of_tool(
            route,
            tools.get(name).expect("each of these routes names a tool"),
        )
    };
    let api = ROUTES.into_iter().fold(api, |api, (route, tool)| {
        api.add(operation(route, tool), move |http, input| {
            call(http, tool, input)
        })
    });
    let api = api
        .add(
            operation("POST /proof", proof::RUN).taking::<Contract>(),
            |http, contract| {
                call(
                    http,
                    proof::RUN,
                    Object::from_iter([("contract".into(), contract.into())]),
                )
            },
        )
        .route(
            "GET /runtime/runs/{id}/verify",
            "Checks the signatures of one run's events.",
            |http, Id { id }| async move { Ledger::check(&http.services.audit, &id).await },
        );
    agent_graphs(api)
}

async fn call(http: Context, tool: &str, input: Object) -> Result<Value> {
    http.services
        .executor
        .invoke(tool, input, Caller::named(Context::ACTOR))
        .await
}

fn agent_graphs(api: Api) -> Api {
    api.route(
        "GET /agent-graphs",
        "Graphs, newest first.",
        |http, filter: Filter| async move { graphs::list(&http.services, filter).await },
    )
    .route(
        "GET /agent-graphs/{id}",
        "One graph.",
        |http, Id { id }| async move { graphs::get(&http.services, &id).await },
    )
    .route(
        "POST /agent-graphs/{id}/cancel",
        "Cancels a graph's job.",
        |http, Id { id }| async move { graphs::cancel(&http.services, Context::ACTOR, &id).await },
    )
    .route(
        "POST /agent-graphs/{id}/reassign",
        "Gives a graph that did not complete its one successor.",
        |http, asked: Reassignment| async move {
            let reply =
                graphs::reassign(&http.services, Context::ACTOR, asked, http.id_or_key(None)?)
                    .await?;
            Ok(Accepted {
                is_new: !reply.job.replayed,
                reply,
            })
        },
    )
    .route(
        "POST /agent-graphs/{id}/checkpoint",
        "Changes files on the strength of a node's result.",
        |http, asked: NodeCheckpoint| async move {
            graphs::checkpoint(&http.services, Context::ACTOR, asked).await
        },
    )
}
