//! What diagnostics say of each integration: flags, counts and fixed words.

use odinn_core::{error::Error, secrets::Secrets};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Integrations, World, graph::sign_in};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "IntegrationHealth")]
pub struct Health {
    github: Value,
    microsoft_graph: Value,
    remote_node: Value,
    pub computer: Value,
    #[serde(skip)]
    pub problems: Vec<Error>,
}

impl Health {
    pub fn of(world: &World, config: &Integrations, secrets: &Secrets) -> Self {
        let Integrations {
            github,
            microsoft_graph: graph,
            remote_node,
            computer,
            ..
        } = config;
        let has = |variable: &str| secrets.value(variable).is_some();
        let nodes = &remote_node.nodes;
        let mut problems = Vec::new();
        let mut reader = |name: &str, enabled: bool, has_tokens: bool, mut report: Value| {
            let hint = "`odinn config integration list` names its variable. Store that with \
                        `odinn config secret set`.";
            problems.extend((enabled && !has_tokens).then(|| {
                Error::invalid(format!("{name} is enabled, but a token is missing")).hint(hint)
            }));
            let flags = [
                ("enabled", enabled),
                ("configured", enabled && has_tokens),
                ("readOnly", true),
                ("mutationsAvailable", false),
                ("redirectsAllowed", false),
            ];
            flags
                .into_iter()
                .for_each(|(flag, value)| report[flag] = value.into());
            report
        };
        if let Some(responder) = &config.node_responder {
            reader(
                "node-responder",
                responder.enabled,
                has(&responder.token_env),
                json!({}),
            );
        }
        let ready_nodes = nodes.iter().filter(|node| has(&node.token_env)).count();
        let reason = world.desktop.programs().err();
        let mut health = Self {
            github: reader(
                "github",
                github.enabled,
                has(github.token_env()),
                json!({"repositoryCount": github.repositories.len(), "endpoint": "api.github.com"}),
            ),
            microsoft_graph: reader(
                "microsoft-graph",
                graph.enabled,
                has(if graph.client_id.is_empty() {
                    graph.token_env()
                } else {
                    sign_in::REFRESH_TOKEN
                }),
                json!({
                    "accountCount": usize::from(!graph.account_id().is_empty()), "emailEnabled": graph.has_email(),
                    "calendarEnabled": graph.has_calendar(), "endpoint": "graph.microsoft.com",
                }),
            ),
            remote_node: reader(
                "remote-node",
                remote_node.enabled,
                ready_nodes == nodes.len(),
                json!({
                    "nodeCount": nodes.len(), "readyNodeCount": ready_nodes,
                    "addressCount": nodes.iter().map(|node| node.addresses.len()).sum::<usize>(),
                    "protocolVersion": 1, "runtimeDnsAllowed": false, "tlsVerificationRequired": true,
                }),
            ),
            computer: json!({
                "enabled": computer.enabled,
                "status": if computer.enabled { "configured" } else { "disabled" },
            }),
            problems,
        };
        health
            .problems
            .extend(world.graph_sign_in.problem().filter(|_| graph.enabled));
        if let Some(reason) = reason.filter(|_| computer.enabled) {
            health.computer["status"] = "unavailable".into();
            health.computer["reason"] = reason.code.into();
            health.problems.push(reason);
        }
        health
    }
}
