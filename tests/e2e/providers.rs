//! `model.chat`, and setting providers up.

use odinn_tests::{
    Home, Terminal,
    provider::{Provider, Step, call, refuse, say},
};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

const KEY: &str = Provider::KEY;

fn hello() -> Value {
    json!({"messages": [{"role": "user", "content": "private greeting"}], "stream": true})
}

#[test]
fn failures_name_their_cause_and_only_passing_ones_are_retried() {
    let (home, http, provider) = Provider::serving();
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let cut_call = delta(json!({
        "tool_calls": [{"index": 0, "id": "c", "function": {"name": "a", "arguments": "{"}}],
    }));
    for (script, cause) in [
        (
            vec![refuse(503, "a"), refuse(429, "b"), refuse(529, "c")],
            "is out of order (529): c",
        ),
        (vec![refuse(401, "who?")], "wants a key (401): who?"),
        (vec![refuse(429, "insufficient_quota")], "has no credit"),
        (
            vec![refuse(500, "tools param requires --jinja flag")],
            "cannot call tools",
        ),
        (vec![refuse(307, "")], "redirected"),
        (
            vec![Step::Refuse(
                200,
                json!({"error": {"code": 402, "message": "pay"}}),
            )],
            "has no credit",
        ),
        (
            vec![Step::Stream(vec![
                delta(json!({"content": "a"})),
                json!({"error": "burnt"}),
            ])],
            "failed while it answered: burnt",
        ),
        (vec![Step::Stream(vec![cut_call.clone()])], "broke off"),
        (
            vec![Step::Stream(vec![
                cut_call,
                json!({"choices": [{"finish_reason": "length"}]}),
            ])],
            "ran out of tokens",
        ),
        (vec![say(" ")], "empty answer"),
        (vec![say(&"x".repeat(9 << 20))], "more than 8 MiB"),
        (vec![Step::HangUp; 3], "dropped the connection"),
    ] {
        provider.play(script.clone());
        assert_mentions(http.run("model.chat", hello()).refused(400), cause);
        assert_eq!(provider.received().len(), script.len(), "{cause}");
    }
    home.json(&["config", "set", "providers.local.silenceSeconds", "1"]);
    provider.play([Step::Stall("a".into())]);
    assert_mentions(
        http.run("model.chat", hello()).refused(400),
        "silent for 1 s",
    );
    assert!(!home.state_holds("private greeting"));
    assert!(!home.state_holds("burnt"));
}

#[test]
fn neither_the_key_nor_a_secret_path_gets_out() {
    let (home, http, provider) = Provider::serving();
    let url = format!("{}/tok3n-in-the-path", provider.url);
    home.json(&[
        "config",
        "provider",
        "add",
        "local",
        "--base-url",
        &url,
        "--api-key-env",
        "LOCAL_API_KEY",
    ]);
    assert_mentions(
        http.run("model.chat", hello()).refused(400),
        "LOCAL_API_KEY",
    );
    assert!(
        home.piped(
            &["config", "secret", "set", "LOCAL_API_KEY"],
            format!("\u{feff}{KEY}\r\n")
        )
        .status
        .success()
    );
    provider.play([
        say(&format!("It is {KEY}.")),
        refuse(404, &format!("no {url} for {KEY}")),
    ]);
    provider.always(Step::HangUp);
    let mut shown: String = (0..3)
        .map(|_| {
            http.send(
                "POST /run/stream",
                json!({"tool": "model.chat", "input": hello()}),
            )
            .text
        })
        .collect();
    assert_eq!(provider.received()[0].key, format!("Bearer {KEY}"));
    assert_mentions(&shown, r#""content":"It is [redacted].""#);
    home.json(&["config", "model", "default", "local:small"]);
    shown.extend([
        home.text(&["audit"]),
        home.text(&["doctor"]),
        home.text(&["logs"]),
    ]);
    assert!(!shown.contains(KEY), "{shown}");
    assert!(!shown.contains("tok3n"), "{shown}");
    std::fs::remove_file(home.state.join(".env")).unwrap();
    assert!(!home.state_holds(KEY));
}

#[test]
fn each_preset_gets_the_fields_that_it_takes() {
    let (home, http, provider) = Provider::serving();
    for (name, present, absent) in [
        ("openai", "max_completion_tokens", "max_tokens"),
        ("ollama", "max_tokens", "temperature"),
        ("mistral", "stream", "stream_options"),
        ("llamacpp", "return_progress", "tools"),
    ] {
        provider.add_to(&home, name, &["--api-key-env", "", "--default"]);
        provider.play([say("hi")]);
        http.output(
            "model.chat",
            json!({"messages": hello()["messages"], "maxTokens": 9, "stream": true}),
        );
        assert!(provider.last().get(present).is_some(), "{name}");
        assert!(provider.last().get(absent).is_none(), "{name}");
    }
    // An old Ollama numbers every call 0.
    let piece = |id| {
        json!({
            "choices": [{"delta": {"tool_calls": [{"index": 0, "id": id, "function": {"name": "t", "arguments": ""}}]}, "finish_reason": "tool_calls"}],
        })
    };
    provider.play([Step::Stream(vec![piece("a"), piece("b")])]);
    let reply = http.output("model.chat", hello());
    assert_eq!(each(&reply["toolCalls"], "arguments"), json!(["{}", "{}"]));
    assert_eq!(reply.get("usage"), None);
}

#[test]
fn anthropic_runs_a_tool_loop() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", "forty-two");
    provider.add_to(&home, "anthropic", &["--default"]);
    assert!(
        home.piped(&["config", "secret", "set", "ANTHROPIC_API_KEY"], KEY)
            .status
            .success()
    );
    provider.play([
        call("workspace.read", json!({"path": "a.txt"})),
        say("42"),
        say("whole"),
    ]);
    let output = http.output("agent.run", json!({"prompt": "Read it"}));
    assert_eq!(
        [&output["content"], &output["usage"]["totalTokens"]],
        [&json!("42"), &json!(80)]
    );
    let sent = provider.received().pop().unwrap();
    assert_eq!(&*sent.path, "/v1/messages");
    assert_eq!(&*sent.key, KEY);
    assert_mentions(&sent.body["messages"][2], "forty-two");
    assert!(sent.body["system"][0]["cache_control"].is_object());
    assert_eq!(
        http.output("model.chat", json!({"messages": hello()["messages"]}))["content"],
        "whole"
    );
}

#[test]
fn adding_a_provider_keeps_what_is_set_and_grants_what_it_needs() {
    let home = Home::default();
    home.json(&["config", "capability", "revoke", "network.access"]);
    assert_mentions(
        home.fails(&["config", "provider", "add", "mine"]),
        "--base-url",
    );
    assert_mentions(
        home.fails(&["config", "provider", "add", "ollama"]),
        "--model",
    );
    assert_mentions(
        home.fails(&[
            "config",
            "provider",
            "add",
            "a",
            "--base-url",
            "localhost:1",
            "--model",
            "m",
        ]),
        "http://",
    );
    home.json(&[
        "config",
        "provider",
        "add",
        "a.b",
        "--base-url",
        "http://127.0.0.1:1",
        "--model",
        "m:8b",
    ]);
    home.json(&["config", "provider", "add", "groq"]);
    assert_eq!(
        home.json(&["config", "provider", "add", "a.b", "--model", "n,m:8b"])["defaultModel"],
        "a.b:m:8b"
    );
    let status = home.json(&["status"]);
    assert_eq!(
        each(&status["providers"], "configured"),
        json!([true, false])
    );
    assert_eq!(
        each(&status["policy"]["scopedCapabilities"], "tool"),
        json!(["model.chat", "agent.run"])
    );
    assert_mentions(
        home.text(&["doctor"]),
        "odinn config secret set GROQ_API_KEY",
    );
    home.json(&["config", "provider", "remove", "a.b"]);
    assert_eq!(home.json(&["config", "get", "defaultModel"]), "");
    assert!(
        !home
            .piped(&["config", "secret", "set", "PATH"], "x")
            .status
            .success()
    );
    assert!(
        !home
            .piped(&["config", "secret", "set", "A_TOKEN"], "x\nB_TOKEN=y")
            .status
            .success()
    );
}

#[test]
fn onboarding_saves_only_what_has_answered() {
    let home = Home::default();
    let provider = Provider::start();
    let flags = [
        "onboard",
        "--provider",
        "mine",
        "--base-url",
        &provider.url,
        "--model",
        "small",
        "--api-key-stdin",
        "--verify",
    ];
    provider.play([refuse(503, "busy"), say("ready"), say("ready")]);
    assert!(!home.piped(&flags, KEY).status.success());
    assert!(home.json(&["config", "provider", "list"]) == json!([]));
    assert!(!home.state_holds(KEY));
    assert!(home.piped(&flags, KEY).status.success());

    let mut terminal = Terminal::open(&home, &["onboard"]);
    terminal
        .expect("Which provider?")
        .press("\r")
        .expect("Its base URL")
        .press("\r")
        .expect("Its key")
        .press("\r");
    terminal
        .expect("Which model?")
        .expect("large")
        .press("lar\r")
        .expect("workspace.patch")
        .expect("and save?")
        .press("\r");
    terminal
        .expect("mine:large answered: ready")
        .expect("learn lasting facts")
        .press("\r")
        .expect("91 MB")
        .press("\r")
        .expect("tables in place of JSON")
        .press("\r");
    assert!(terminal.wait().success());
    assert_eq!(home.json(&["config", "get", "memory.learn"]), "suggest");
    assert_eq!(home.json(&["config", "get", "cli.output"]), "human");
    assert!(!terminal.screen.contains(KEY));
    assert_eq!(provider.received()[2].key, format!("Bearer {KEY}"));
    assert_eq!(
        each(&home.json(&["config", "model", "list"])["models"], "id"),
        json!(["mine:large", "mine:small"])
    );
}
