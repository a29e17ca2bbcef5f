//! What 64 MCP servers of 256 tools each cost.

use odinn_tests::{
    McpServer,
    provider::{Provider, say},
};
use serde_json::{Value, json};

use crate::{
    context::tokens,
    measure::{self, at_most, milliseconds, percentile},
};

const VERBS: [&str; 16] = [
    "list", "get", "create", "update", "delete", "search", "archive", "export", "import", "share",
    "move", "copy", "assign", "approve", "count", "watch",
];
const THINGS: [&str; 16] = [
    "invoice", "issue", "page", "contact", "event", "order", "ticket", "folder", "report", "label",
    "comment", "project", "payment", "message", "branch", "task",
];

/// About 750 bytes, as a typical one has.
fn tool(server: usize, verb: &str, thing: &str) -> Value {
    let field = |name| {
        let description = format!("The {name} of the {thing} to {verb}, as the service has it");
        (name, json!({"type": "string", "description": description}))
    };
    json!({
        "name": format!("{verb}_{thing}"),
        "description": format!(
            "Lets you {verb} a {thing} in the workspace of service {server}. It needs the rights of a \
             member, honours the filters that are given, and answers with the fields that have \
             changed, a page at a time."
        ),
        "inputSchema": {
            "type": "object",
            "properties": Value::from_iter(["id", "owner", "title", "status", "cursor"].map(field)),
            "required": ["id"],
        },
    })
}

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    let provider = Provider::start();
    provider.add_to(&home, "local", &[]);
    provider.always(say("Hello"));
    let request_tokens = || {
        http.output("agent.run", json!({"prompt": "Hello"}));
        tokens(&provider.last())
    };
    let without = request_tokens();
    for server in 0..64 {
        let tools = VERBS
            .iter()
            .flat_map(|verb| THINGS.map(|thing| tool(server, verb, thing)));
        McpServer::add(
            &home,
            &format!("s{server}"),
            &json!({"tools": Value::from_iter(tools)}),
        );
    }
    let added = request_tokens() - without;
    at_most(
        "What 16,384 MCP tools add to a request",
        added as f64,
        500.0,
        "tokens",
    );

    let search = |(verb, thing): (&str, &str)| {
        let query = json!({"query": format!("{verb} an open {thing} of a member in s7")});
        milliseconds(|| {
            let found = http.output("tool.search", query);
            assert_eq!(found["tools"][0]["name"], format!("mcp.s7.{verb}_{thing}"));
        })
    };
    let samples = VERBS
        .iter()
        .flat_map(|verb| THINGS.map(|thing| search((verb, thing))));
    at_most(
        "A search among them, p95",
        percentile(samples.collect(), 95),
        20.0,
        "ms",
    );
    at_most(
        "Memory after adding and searching them",
        home.resident_megabytes(),
        100.0,
        "MB",
    );
}
