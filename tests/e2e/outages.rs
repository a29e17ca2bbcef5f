//! A provider that fails, cuts an answer short or refuses: what is tried, and what the owner is
//! told.

use odinn_tests::{
    Home,
    provider::{Provider, Service, Step, call, refuse, say},
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions, each};

const FORMATS: [Service; 3] = [Service::LlamaCpp, Service::OpenAi, Service::Anthropic];

fn stderr(home: &Home, words: &[&str]) -> String {
    String::from_utf8(home.odinn(words).stderr).unwrap()
}

fn run_job(home: &Home, task: Value) {
    home.odinn(&[
        "job",
        "submit",
        "--id",
        "j",
        "--tool",
        "agent.run",
        "--input-json",
        &task.to_string(),
        "--wait",
    ]);
}

#[test]
fn what_fails_before_any_text_is_sent_again() {
    let home = Home::default();
    for provider in FORMATS.map(Provider::of) {
        provider.onboard(&home, &[]);
        provider.play([
            Step::Overload,
            say("One"),
            Step::HangUp,
            say("Two"),
            Step::Break(String::new()),
            say("Three"),
        ]);
        for expected in ["One\n", "Two\n", "Three\n"] {
            assert_eq!(home.text(&["ask", "Hello"]), expected);
        }
        provider.play([Step::Break("Half".into())]);
        assert_mentions(stderr(&home, &["ask", "Hello"]), "broke off");
    }
}

#[test]
fn the_next_model_answers_when_one_stays_down() {
    let (home, http, down) = Provider::serving();
    let spare = Provider::of(Service::Anthropic);
    spare.add_to(
        &home,
        "spare",
        &[
            "--type",
            "anthropic",
            "--tools",
            "workspace.list",
            "--price",
            "1000,1000",
        ],
    );
    down.add_to(&home, "keyless", &["--api-key-env", "UNSET_API_KEY"]);
    assert_mentions(
        home.fails(&["config", "set", "fallbackModels", r#"["spare:typo"]"#]),
        "spare:typo",
    );
    home.json(&[
        "config",
        "set",
        "fallbackModels",
        r#"["local:small", "keyless:small", "spare:small"]"#,
    ]);
    down.always(refuse(503, "under repair"));

    down.play([call("workspace.list", json!({}))]);
    spare.play([
        call("workspace.list", json!({"recursive": true})),
        say("Spare"),
    ]);
    let output = http.output("agent.run", json!({"prompt": "Go"}));
    assert_eq!(
        [&output["provider"], &output["content"]],
        ["spare", "Spare"]
    );
    assert_eq!(
        each(&output["fallbackFrom"], "model"),
        json!(["local:small", "keyless:small"])
    );
    assert_eq!(down.received().len(), 4);
    assert_eq!(
        each(&spare.last()["tools"], "name"),
        json!(["workspace_list"])
    );

    spare.always(say("Spare"));
    let chat = json!({"messages": [{"role": "user", "content": "Go"}]});
    assert_mentions(
        &http.output("model.chat", chat.clone())["fallbackFrom"][0]["cause"],
        "under repair",
    );
    assert_mentions(stderr(&home, &["ask", "Go"]), "asking spare:small");
    run_job(&home, json!({"prompt": "Go"}));
    assert_mentions(
        &home.json(&["inbox"])["answers"][0]["content"],
        "spare:small gave this answer",
    );
    assert_mentions(
        http.run("agent.run", json!({"prompt": "Go", "fallbackModels": []}))
            .refused(400),
        "under repair",
    );

    spare.play([]);
    down.play([refuse(400, "not so")]);
    assert_mentions(
        http.run("agent.run", json!({"prompt": "Go"})).refused(400),
        "not so",
    );
    home.json(&["config", "set", "spending.dailyUsd", "0.21"]);
    for (tool, input) in [("agent.run", json!({"prompt": "Go"})), ("model.chat", chat)] {
        let error = http.run(tool, input).refused(400);
        assert_mentions(&error, "spending.dailyUsd");
        assert_mentions(&error, "under repair");
    }
    assert_eq!(spare.received().len(), 0);
    home.json(&["config", "provider", "remove", "spare"]);
    assert_eq!(
        home.json(&["config", "get", "fallbackModels"]),
        json!(["local:small", "keyless:small"])
    );
}

#[test]
fn the_providers_explanation_reaches_the_owner_of_an_unattended_run() {
    let home = Home::default();
    let provider = Provider::of(Service::OpenRouter);
    provider.onboard(&home, &[]);
    let prompt = "Summarise the takeover of the bakery";
    let upstream = json!({
        "error": {"message": format!("Region closed to {} for \"{prompt}\"", Provider::KEY)},
    });
    let error = json!({
        "error": {"message": "Provider returned error", "metadata": {"raw": upstream.to_string()}},
    });
    provider.always(Step::Refuse(400, error));
    let explanation = "Provider returned error: Region closed to [redacted] for […]";

    run_job(&home, json!({"prompt": prompt}));
    assert_mentions(&home.json(&["job", "show", "j"])["error"], explanation);
    home.json(&[
        "cron",
        "add",
        "--id",
        "d",
        "--schedule",
        "@yearly",
        "--timezone",
        "UTC",
        "--prompt",
        prompt,
    ]);
    home.fails(&["cron", "run", "d"]);
    assert_mentions(
        &home.json(&["inbox"])["failingSchedules"][0]["lastError"],
        explanation,
    );
    assert!(!home.text(&["audit"]).contains("Region"));
}

#[test]
fn an_overflow_is_shortened_in_whatever_words_it_comes() {
    for words in [
        "request exceeded model token limit",
        "Range of input length should be [1, 4000]",
        "输入过长",
    ] {
        let (home, http, provider) = Provider::serving();
        let ask = conversation(&http);
        home.write("big.txt", "line of text\n".repeat(9000));
        provider.limit_context_saying(5000, json!({"message": words}));
        provider.play([
            call("workspace.readText", json!({"path": "big.txt"})),
            say("Read"),
        ]);
        assert_eq!(
            http.output("agent.run", ask("Read it"))["content"],
            "Read",
            "{words}"
        );
        provider.play([say("Yes")]);
        http.output("agent.run", ask("Sure?"));
        assert_eq!(
            provider.received().len(),
            1,
            "the session knows the size that fits"
        );
    }
}

#[test]
fn a_cut_or_refused_answer_is_marked_and_a_refusal_is_not_sent_again() {
    let (home, http) = Home::serving();
    for provider in FORMATS.map(Provider::of) {
        provider.onboard(&home, &[]);
        let ask = conversation(&http);
        provider.play([
            Step::Cut("Once upon".into()),
            Step::Decline("I will not".into()),
            Step::Decline(String::new()),
            say("Hi"),
        ]);
        assert_eq!(
            http.output("agent.run", ask("A story"))["incomplete"],
            "length"
        );
        assert_eq!(
            http.output("agent.run", ask("A forbidden thing"))["incomplete"],
            "refused"
        );
        assert_mentions(
            http.run("agent.run", ask("Another forbidden thing"))
                .refused(400),
            "refused to answer",
        );
        assert_eq!(
            http.output("agent.run", ask("Hello")).get("incomplete"),
            None
        );
        let sent = provider.last().to_string();
        assert_mentions(&sent, "Once upon");
        assert!(!sent.contains("forbidden"), "{sent}");
        assert!(!sent.contains("I will not"), "{sent}");
        let said = each(
            &http.output("session.read", json!({"sessionId": ask("")["sessionId"]}))["messages"],
            "content",
        );
        assert_eq!(
            said[1],
            "Once upon\n\n(This answer is incomplete: the model ran out of tokens.)"
        );
        assert_eq!(
            said[3],
            "I will not\n\n(This answer is incomplete: the provider refused to answer.)"
        );

        provider.play([Step::Cut("Once".into()), Step::Decline("No".into())]);
        assert_mentions(stderr(&home, &["ask", "Go"]), "ran out of tokens");
        assert_mentions(stderr(&home, &["ask", "Go"]), "refused to answer");
    }
}

#[test]
fn at_max_turns_the_run_fails_and_the_owner_gets_the_models_last_words() {
    let (home, http) = Home::serving();
    let script = || {
        [
            call(
                "workspace.mutate",
                json!({"operation": "mkdir", "path": "a"}),
            ),
            say("Nothing yet; a is left."),
        ]
    };
    let task = json!({"prompt": "Go", "maxTurns": 1});
    for provider in FORMATS.map(Provider::of) {
        provider.onboard(&home, &[]);
        provider.play(script());
        let reply: Value = serde_json::from_str(&http.run("agent.run", task.clone()).text).unwrap();
        assert_mentions(&reply["error"], "maxTurns");
        assert_eq!(reply["lastWords"], "Nothing yet; a is left.");
        assert_mentions(&provider.last()["tool_choice"], "none");
        assert_mentions(provider.last(), "what is done and what is left");
    }
    let provider = Provider::start();
    provider.onboard(&home, &[]);
    provider.play([script(), script(), script()].concat());
    let output = home.odinn(&["ask", "--max-turns", "1", "Go"]);
    assert!(!output.status.success());
    assert_eq!(output.stdout, b"Nothing yet; a is left.\n");
    assert_mentions(
        home.fails(&["ask", "--json", "--max-turns", "1", "Go"]),
        "a is left",
    );
    run_job(&home, task);
    assert_eq!(home.json(&["job", "show", "j"])["status"], "failed");
    assert_mentions(
        &home.json(&["inbox"])["answers"][0]["content"],
        "a is left.\\n\\n(This answer is incomplete",
    );
    assert_eq!(home.tree(), []);
    assert!(!home.text(&["audit"]).contains("is left"));
}
