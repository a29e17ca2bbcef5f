//! Each service's own ways: its tool loop, its state, its settings and its list of models.

use odinn_tests::{
    Home,
    provider::{Provider, Service, Step, call, refuse, say},
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions, each};

fn read_file() -> Step {
    call("workspace.readText", json!({"path": "a.txt"}))
}

#[test]
fn every_preset_passes_the_check_and_runs_a_tool_loop_with_a_recalled_memory() {
    let (home, http) = Home::serving();
    home.write("a.txt", "forty-two");
    http.post("/memory", json!({"text": "The answer is in a.txt"}));
    for service in Service::ALL {
        let provider = Provider::of(service);
        provider.play([call("setup.word", json!({})), say("ready")]);
        provider.onboard(&home, &["--verify"]);
        assert_eq!(provider.received().len(), 2, "{service:?}");

        let ask = conversation(&http);
        let both = Step::Call(vec![
            ("workspace.list".into(), "{}".into()),
            ("git.status".into(), String::new()),
        ]);
        provider.play([both, read_file(), say("42"), say("Yes")]);
        let output = http.output("agent.run", ask("What is the answer?"));
        assert_eq!(output["content"], "42", "{service:?}");
        assert_eq!(output["usage"]["totalTokens"], 120, "{service:?}");
        assert_eq!(output["memory"]["recalled"], 1);
        assert!(!output.to_string().contains("let me think"), "{output}");
        http.output("agent.run", ask("Sure?"));

        let sent = provider.received().pop().unwrap();
        assert_mentions(&sent.key, Provider::KEY);
        assert_mentions(&sent.body, "forty-two");
        let (route, states) = match service {
            Service::OpenAi | Service::Azure => ("responses", 3),
            Service::Anthropic => ("messages", 3),
            Service::OpenRouter | Service::DeepSeek => ("completions", 3),
            Service::Gemini => ("completions", 2),
            Service::LlamaCpp | Service::Mistral | Service::Groq => ("completions", 0),
        };
        assert!(sent.path.ends_with(route), "{service:?}: {}", sent.path);
        assert_eq!(
            sent.body.to_string().matches(&provider.mark()).count(),
            states,
            "{service:?}"
        );
        assert!(!home.state_holds(&provider.mark()), "{service:?}");
    }
}

#[test]
fn state_outlasts_a_restart_and_goes_to_no_other_provider() {
    let (mut home, http) = Home::serving();
    home.write("a.txt", "forty-two");
    http.post("/memory", json!({"text": "The answer is in a.txt"}));
    let ask = conversation(&http);
    let [claude, other_claude, gemini] =
        [Service::Anthropic, Service::Anthropic, Service::Gemini].map(Provider::of);
    let first = claude.onboard(&home, &[]);
    claude.play([read_file(), say("42"), say("Back")]);
    http.output("agent.run", ask("What is the answer?"));

    home.stop();
    let http = home.start();
    gemini.onboard(&home, &[]);
    other_claude.add_to(&home, "twin", &["--type", "anthropic"]);
    let with = |model: &str| {
        let mut task = ask("Again");
        task["model"] = model.into();
        http.output("agent.run", task)
    };
    gemini.play([read_file(), say("Gemini")]);
    with("");
    other_claude.play([say("Twin")]);
    with("twin:small");
    with(&first);
    assert!(!gemini.last().to_string().contains(&claude.mark()));
    assert!(!other_claude.last().to_string().contains("state-of"));
    assert_eq!(claude.last().to_string().matches("state-of").count(), 2);
}

#[test]
fn thinking_is_left_out_once_what_it_was_signed_with_has_changed() {
    let (home, http) = Home::serving();
    let provider = Provider::of(Service::Anthropic);
    provider.onboard(&home, &[]);
    let ask = conversation(&http);
    let signed = || {
        provider
            .last()
            .to_string()
            .matches(&provider.mark())
            .count()
    };
    provider.play([
        call("memory.search", json!({"query": "puffin"})),
        say("One"),
        say("Two"),
        say("Three"),
        say("Four"),
    ]);
    http.output("agent.run", ask("one"));
    http.output("agent.run", ask("two"));
    assert_eq!(signed(), 2);
    home.write("AGENTS.md", "Be terse.");
    http.output("agent.run", ask("three"));
    assert_eq!(signed(), 0);
    http.output("agent.run", ask("four"));
    assert_eq!(signed(), 1);

    provider.play([
        refuse(400, "Invalid `signature` in `thinking` block"),
        say("Five"),
    ]);
    assert_eq!(http.output("agent.run", ask("five"))["content"], "Five");
    assert_eq!(signed(), 0);
}

#[test]
fn a_program_can_run_its_own_loop_by_parts_or_in_the_flat_form() {
    let (home, http) = Home::serving();
    let tools = json!([{"function": {"name": "look"}}]);
    let question = json!({"role": "user", "content": "Look"});
    for (service, is_flat) in [
        (Service::Anthropic, true),
        (Service::DeepSeek, true),
        (Service::OpenAi, false),
    ] {
        let provider = Provider::of(service);
        provider.onboard(&home, &[]);
        provider.play([call("look", json!({})), say("Seen")]);
        let reply = http.output(
            "model.chat",
            json!({"messages": [question], "tools": tools}),
        );
        let called = match is_flat {
            true => {
                json!({
                    "role": "assistant",
                    "toolCalls": reply["toolCalls"],
                    "reasoning": reply["reasoning"],
                })
            }
            false => json!({"role": "assistant", "parts": reply["parts"]}),
        };
        let result =
            json!({"role": "tool", "toolCallId": reply["toolCalls"][0]["id"], "content": "a bird"});
        let reply = http.output(
            "model.chat",
            json!({"messages": [question, called, result], "tools": tools}),
        );
        assert_eq!(reply["content"], "Seen");
        assert_mentions(provider.last(), &provider.mark());
    }
}

#[test]
fn openai_itself_is_called_through_responses_and_a_gateway_as_before() {
    let home = Home::default();
    let entry = |url: &str, model: &str| {
        json!({
            "type": "openai-compatible",
            "baseUrl": url,
            "models": [model, "gpt-6-sol"],
        })
    };
    let providers = json!({
        "work": entry("https://api.openai.com/v1", "gpt-4.1"),
        "openai": entry("http://127.0.0.1:1/v1", "gpt-4.1"),
        "cloud": entry("https://mine.openai.azure.com/", "chat"),
    });
    home.json(&["config", "set", "providers", &providers.to_string()]);
    let [responses, chat] = ["openai-responses", "openai-chat-completions"];
    let transports = || {
        each(
            &home.json(&["config", "model", "list"])["models"],
            "transport",
        )
    };
    assert_eq!(
        transports(),
        json!([responses, responses, chat, responses, responses, responses])
    );
    home.json(&["config", "provider", "add", "work", "--transport", chat]);
    assert_eq!(transports()[1], chat);
    assert_mentions(
        home.fails(&["config", "provider", "add", "work", "--transport", "smoke"]),
        "anthropic-messages",
    );
    assert_mentions(
        home.fails(&["config", "provider", "add", "azure", "--model", "chat"]),
        "--base-url",
    );
}

#[test]
fn effort_and_the_limit_are_settings_of_a_model_and_flags_of_ask() {
    let home = Home::default();
    for (service, effort, limit) in [
        (Service::OpenAi, "/reasoning/effort", "/max_output_tokens"),
        (Service::Anthropic, "/output_config/effort", "/max_tokens"),
        (Service::Gemini, "/reasoning_effort", "/max_tokens"),
        (
            Service::OpenRouter,
            "/reasoning_effort",
            "/max_completion_tokens",
        ),
    ] {
        let provider = Provider::of(service);
        provider.always(say("Hi"));
        let id = provider.onboard(&home, &["--max-tokens", "50000"]);
        let sent_with = |flags: &[&str]| {
            assert_eq!(home.text(&[&["ask", "Hello"], flags].concat()), "Hi\n");
            json!([effort, limit].map(|field| provider.last().pointer(field).cloned()))
        };
        assert_eq!(sent_with(&[]), json!([null, 50_000]));
        home.json(&["config", "model", "set", &id, "--reasoning-effort", "High"]);
        assert_eq!(sent_with(&[]), json!(["high", 50_000]));
        assert_eq!(
            sent_with(&["--reasoning-effort", "low", "--max-tokens", "99"]),
            json!(["low", 99])
        );
        home.json(&["config", "model", "set", &id, "--reset"]);
        assert_eq!(sent_with(&[])[0], Value::Null);
    }
    assert_mentions(
        home.fails(&["config", "model", "set", "no:such", "--reset"]),
        "not configured",
    );
}

#[test]
fn the_check_says_whether_the_model_can_call_tools() {
    let (home, http, provider) = Provider::serving();
    let check = |script: Vec<Step>| {
        provider.play(script);
        home.json(&["config", "provider", "test", "local"])
    };
    assert_eq!(
        check(vec![call("setup.word", json!({})), say("ready")])["canCallTools"],
        true
    );
    assert_eq!(provider.results(), [json!({"word": "ready"})]);
    assert_eq!(
        check(vec![say("setup_word: {}"), say("<think>so</think>ready")])["content"],
        "ready"
    );
    let without = check(vec![say("I have no tools")]);
    assert_eq!(without["canCallTools"], false);
    assert_mentions(&without["warning"], "without calling");
    assert_mentions(
        &check(vec![
            refuse(400, "small does not support tools"),
            say("ready"),
        ])["warning"],
        "tools []",
    );

    provider.play([
        call("setup.word", json!({})),
        refuse(400, "the signature is missing"),
    ]);
    assert_mentions(
        home.fails(&["config", "provider", "test", "local"]),
        "the signature is missing",
    );
    provider.play([call("setup.word", json!({})), say("ready")]);
    let unsaved = http.post(
        "/providers/other/test",
        json!({"baseUrl": provider.url, "models": ["large"], "apiKey": " k "}),
    );
    assert_eq!(
        [&unsaved["model"], &unsaved["canCallTools"]],
        [&json!("large"), &json!(true)]
    );
    assert_eq!(provider.received()[0].key, "Bearer k");
    assert_eq!(
        each(&home.json(&["config", "provider", "list"]), "name"),
        json!(["local"])
    );
}

#[test]
fn a_model_that_is_gone_gives_those_on_offer() {
    let (home, http) = Home::serving();
    let mut names: Vec<_> = (0..40).map(|number| format!("other-{number}")).collect();
    for (service, successor) in [
        (Service::Anthropic, "claude-sonnet-9"),
        (Service::Gemini, "gemini-9-flash"),
    ] {
        let provider = Provider::of(service);
        provider.onboard(&home, &[]);
        names.push(successor.into());
        provider.serve_only(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let error = home.fails(&["ask", "Hello"]);
        assert_mentions(&error, &format!("it offers {successor}, other-0,"));
        assert_mentions(&error, &format!("and {} more", names.len() - 15));
        assert_mentions(&error, "odinn config provider models");
        assert_eq!(
            home.json(&["config", "provider", "models", &service.preset()]),
            json!(names)
        );
        assert_eq!(
            http.post(
                &format!("/providers/{}/models", service.preset()),
                json!({})
            )["models"],
            json!(names)
        );
    }
}

#[test]
fn the_time_travels_with_each_message_in_the_owners_zone() {
    let mut home = Home::default();
    home.env.push(("TZ", "Pacific/Kiritimati".into()));
    let http = home.start();
    let provider = Provider::start();
    provider.add_to(&home, "local", &[]);
    provider.always(say("Hi"));
    let today = || {
        jiff::Timestamp::now()
            .in_tz("Pacific/Kiritimati")
            .unwrap()
            .strftime("%A, %Y-%m-%d")
            .to_string()
    };
    let before = today();
    http.output("agent.run", json!({"prompt": "When?"}));
    let messages = provider.last()["messages"].take();
    assert!(
        [before, today()]
            .iter()
            .any(|day| messages[1].to_string().contains(day)),
        "{messages}"
    );
    assert_mentions(&messages[1], "Pacific/Kiritimati, UTC+14:00");
    assert!(!messages[0].to_string().contains("Kiritimati"));
}
