//! Agent graphs to submit.

use serde_json::{Map, Value, json};

/// Each node is its id and those that it depends on. Its prompt is `Task <id>`.
pub fn job(id: &str, nodes: &[(&str, &[&str])]) -> Value {
    let node = |(id, depends_on): &(&str, &[&str])| {
        json!({
            "id": id,
            "manifestId": "reader",
            "inputRef": format!("input:{id}"),
            "resultRef": format!("result:{id}"),
            "dependsOn": depends_on,
        })
    };
    let inputs = nodes.iter().map(|(id, _)| {
        (
            format!("input:{id}"),
            json!({"prompt": format!("Task {id}")}),
        )
    });
    let manifest = json!({
        "schemaVersion": 1, "id": "reader", "revision": 1, "registryRef": "registry:agent-runner.v1",
        "requestedTools": ["workspace.read"], "requestedCapabilities": ["workspace.inspect"],
        "maxChildren": 8, "defaultTimeoutMs": 60_000,
    });
    json!({
        "id": id, "kind": "agent-graph",
        "parentCapabilities": ["agent.delegate", "network.access", "workspace.inspect", "workspace.mutate"],
        "task": {"tool": "agent.delegate", "input": {
            "principalNamespace": "operator", "manifests": [manifest], "inputs": Map::from_iter(inputs),
            "graph": {"schemaVersion": 1, "id": "g", "nodes": Vec::from_iter(nodes.iter().map(node))},
        }},
    })
}
