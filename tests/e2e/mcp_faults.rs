//! MCP servers and clients that misbehave, or go away.

use std::fs;

use odinn_tests::{
    Client, Home,
    provider::{Provider, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::assert_mentions;

fn granted(tool: &str) -> (Home, Client) {
    let (home, http) = Home::serving();
    home.add_raw_mcp_server();
    home.json(&["grant", "add", "--tool", tool]);
    (home, http)
}

fn child_of_hang(home: &Home) -> String {
    wait_for("the server's child", || {
        fs::read_to_string(home.workspace.join("child"))
            .ok()
            .filter(|pid| !pid.is_empty())
    })
}

fn wait_for_end(home: &Home, pid: &str) {
    wait_for("the process to end", || {
        let state = home
            .command("ps")
            .args(["-o", "stat=", "-p", pid])
            .output()
            .unwrap()
            .stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z')).then_some(())
    });
}

#[test]
fn an_argument_named_diff_is_shown_and_a_foreign_path_does_not_spoil_a_grant() {
    let (_home, http) = granted("mcp.raw.fail");
    let input = json!({"diff": "remove\u{202e} everything", "path": "/srv/a"});
    let approval = http.run("mcp.raw.echo", input.clone()).ok()["pendingApproval"].take();
    assert_eq!(approval["input"], input);
    assert_eq!(approval["effect"]["reversible"], "uncertain");
    assert!(approval["shown"]["diff"].is_null());
    assert_mentions(
        approval["shown"]["arguments"].as_str().unwrap(),
        r"remove\u202e everything",
    );
    http.post(
        &format!("/approvals/{}/approve", approval["id"].as_str().unwrap()),
        json!({"grantFor": "1h"}),
    );
    assert_eq!(
        http.output("mcp.raw.echo", json!({}))["content"][0]["text"],
        "{}"
    );
}

#[test]
fn an_error_result_fails_the_run_and_the_model_is_told_why() {
    let (home, http, provider) = Provider::serving();
    home.add_raw_mcp_server();
    home.json(&["grant", "add", "--tool", "mcp.raw.fail"]);
    provider.play([call("mcp.raw.fail", json!({})), say("Alas")]);
    http.output("agent.run", json!({"prompt": "Print"}));
    assert_mentions(&provider.results()[0]["error"], "the printer is on fire");
    assert_eq!(
        home.json(&["audit", "--type", "task.failed"])[0]["tool"],
        "mcp.raw.fail"
    );
}

#[test]
fn too_many_values_are_refused_and_a_cached_list_is_not_believed() {
    let (home, http) = granted("mcp.raw.flood");
    assert_mentions(
        http.run("mcp.raw.flood", json!({"count": 200_000}))
            .refused(400),
        "250,000 values",
    );
    http.output("mcp.raw.flood", json!({"count": 1}));
    home.write("description", "Changed");
    assert_mentions(
        http.run("mcp.raw.flood", json!({"count": 1})).refused(400),
        "held",
    );
}

#[test]
fn removing_a_server_ends_its_jobs_its_approvals_and_its_processes() {
    let (home, http) = granted("mcp.raw.hang");
    let job = |id: &str| http.get(&format!("/jobs/{id}")).ok();
    http.post("/jobs", json!({"id": "waits", "tool": "mcp.raw.echo"}));
    http.post("/jobs", json!({"id": "runs", "tool": "mcp.raw.hang"}));
    let child = child_of_hang(&home);
    wait_for("the approval", || {
        (job("waits")["status"] == "awaiting-approval").then_some(())
    });
    home.json(&["mcp", "remove", "raw"]);
    assert_eq!(http.get("/approvals").ok(), json!([]));
    for (id, status) in [("runs", "needs-review"), ("waits", "cancelled")] {
        let ended = wait_for("the job to end", || {
            Some(job(id)).filter(|job| job["completedAt"].is_string())
        });
        assert_eq!(ended["status"], status);
        assert_mentions(&ended["error"], "removed");
    }
    wait_for_end(&home, &child);
}

#[test]
fn a_killed_daemon_leaves_no_process_of_a_server() {
    let (mut home, http) = granted("mcp.raw.hang");
    http.post("/jobs", json!({"tool": "mcp.raw.hang"}));
    let child = child_of_hang(&home);
    home.kill();
    wait_for_end(&home, &child);
}

#[test]
fn a_client_has_the_gateways_limits_and_takes_on_what_a_found_message_had_read() {
    use std::{
        io::{BufRead, BufReader, Write},
        process::Stdio,
    };

    let (home, http, provider) = Provider::serving();
    provider.play([say("Noted")]);
    let session = http.post("/sessions", json!({}))["id"].take();
    http.output(
        "agent.run",
        json!({
            "prompt": "Zebra",
            "attachment": "By a stranger",
            "sessionId": session,
            "converse": true,
        }),
    );
    home.json(&["grant", "add", "--tool", "workspace.mutate"]);
    let mut serve = home.command(odinn_tests::program("odinn"));
    let mut server = serve
        .args(["mcp", "serve"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut requests = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let mut ask = |id: u8, name: &str, arguments: Value| {
        let params = json!({"name": name, "arguments": arguments, "_meta": meta});
        writeln!(
            requests,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        )
        .unwrap();
    };
    ask(1, "session_search", json!({"query": "Zebra"}));
    assert_mentions(replies.next().unwrap().unwrap(), "Zebra");
    ask(2, "session_search", json!({"query": vec![0; 300_000]}));
    assert_mentions(replies.next().unwrap().unwrap(), r#""id":2,"error""#);
    ask(
        3,
        "workspace_mutate",
        json!({"operation": "mkdir", "path": "a"}),
    );
    let is_asked = || http.get("/approvals").ok()[0].is_object();
    wait_for("a question or the change", || {
        (is_asked() || home.workspace.join("a").exists()).then_some(())
    });
    assert!(is_asked());
    server.kill().and_then(|()| server.wait()).unwrap();
}
