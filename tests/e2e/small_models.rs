//! What small models write in place of a clean call, and what they are told back.

use odinn_tests::provider::{Provider, Step, call, say};
use serde_json::json;

use crate::{assert_mentions, each};

#[test]
fn arguments_are_read_by_the_schema_and_the_approval_shows_them_as_read() {
    let (home, http, provider) = Provider::serving();
    let file = home.write("dir/a.txt", "1\n2\n3\n");
    provider.play([
        call(
            "workspace.readText",
            json!({"path": "dir/a.txt", "startLine": "3"}),
        ),
        call(
            "workspace.list",
            json!({"recursive": "true", "cursor": "", "path": ""}),
        ),
        call("workspace.search", json!(r#"{"query": 2}"#)),
        call(
            "workspace.patch",
            json!({
                "path": "dir/a.txt",
                "patches": r#"[{"find": 2, "replace": "", "occurrence": "1"}]"#,
            }),
        ),
        say("Done"),
    ]);
    http.run("agent.run", json!({"prompt": "Go"}));
    let results = provider.results();
    assert_eq!(results[0], "3\t3");
    assert_eq!(results[1], "dir/\ndir/a.txt");
    assert_mentions(&results[2], "[Matching lines: 1]");
    let approval = http.get("/approvals").ok()[0].take();
    assert_eq!(
        approval["input"]["patches"],
        json!([{"find": "2", "replace": "", "occurrence": 1}])
    );
    home.json(&["approve", approval["id"].as_str().unwrap()]);
    provider.wait_for_requests(5);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "1\n\n3\n");
    assert_mentions(
        http.run(
            "workspace.readText",
            json!({"path": "dir/a.txt", "startLine": "3"}),
        )
        .refused(400),
        "startLine",
    );
}

#[test]
fn a_made_up_cursor_a_dotted_path_and_a_rename_by_path_are_understood() {
    let (home, http, provider) = Provider::serving();
    home.write("dir/a.txt", "RETRY_LIMIT = 3\n");
    ["init", "add .", "commit -m First"]
        .into_iter()
        .for_each(|line| drop(home.git(line)));
    provider.play([
        call(
            "workspace.search",
            json!({"query": "retry limit", "cursor": "start"}),
        ),
        call("git.log", json!({"path": "./dir/"})),
        call(
            "workspace.mutate",
            json!({"operation": "rename", "path": "dir/a.txt", "to": "b.txt"}),
        ),
    ]);
    let paused = http.run("agent.run", json!({"prompt": "Go"})).ok();
    let results = provider.results();
    assert_mentions(&results[0], "[Matching lines: 1]");
    assert_mentions(&results[1], "Test: First");
    let input = &paused["pendingApproval"]["input"];
    assert_eq!([&input["operation"], &input["from"]], ["move", "dir/a.txt"]);
}

#[test]
fn a_local_server_samples_coolly_when_it_has_tools() {
    let (home, http, provider) = Provider::serving();
    provider.add_to(&home, "llamacpp", &[]);
    provider.always(say("Hello"));
    let temperature = |tool, model| {
        http.output(
            tool,
            json!({"messages": [{"role": "user", "content": "Hi"}], "model": model}),
        );
        provider.last()["temperature"].take()
    };
    assert_eq!(temperature("agent.run", "llamacpp:small"), 0.1);
    assert!(temperature("model.chat", "llamacpp:small").is_null());
    assert!(temperature("agent.run", "local:small").is_null());
    home.json(&["config", "set", "providers.llamacpp.toolTemperature", "0.6"]);
    assert_eq!(temperature("agent.run", "llamacpp:small"), 0.6);
}

#[test]
fn a_call_written_as_text_is_admitted_like_any_and_never_shown() {
    let (home, _, provider) = Provider::serving();
    home.write("a.txt", "1\n<function=git_log></function>\n");
    provider.play([
        say("<think>Read it</think><function=workspace_readText>\n<parameter=path>\na.txt\n</parameter>\n<parameter=startLine>2</parameter></function>"),
        say(r#"{"name": "read_file", "arguments": {"path": "a.txt"}}"#),
        say(r#"workspace.readText: {"path": ".env"}"#),
        say("```json\n{\"name\": \"restore_undo\", \"arguments\": {}}\n```"),
        say("<thinking>Enough</thinking>Done"),
    ]);
    assert_eq!(home.text(&["ask", "Go"]), "Done\n");
    let results = provider.results();
    assert_eq!(results[0], "2\t<function=git_log></function>");
    assert_mentions(
        &results[1]["error"]["message"],
        "read_file. The tools are: workspace_",
    );
    assert_eq!(results[2]["ok"], false);
    assert_mentions(&results[3], "was not offered");
    assert!(!home.text(&["runs"]).contains("git.log"));
}

#[test]
fn thinking_that_only_ends_in_the_text_is_withdrawn() {
    let (home, http, provider) = Provider::serving();
    provider.always(say("The user wants a greeting.</think>Hello"));
    assert_eq!(
        http.output("agent.run", json!({"prompt": "Hi"}))["content"],
        "Hello"
    );
    assert_mentions(
        String::from_utf8_lossy(&home.odinn(&["ask", "Hi"]).stderr),
        "thinking, not its answer",
    );
}

#[test]
fn a_model_is_told_how_to_put_a_failure_right() {
    let (home, http, provider) = Provider::serving();
    let code = "url = f\"postgresql://{user}:{password}@{host}\"\nremote = \"ssh://git@host\"\n";
    home.write("db.py", code);
    provider.play([
        call("workspace.readText", json!({"file": "db.py"})),
        call("workspace.readText", json!({"path": "src/db.py"})),
        call(
            "workspace.patch",
            json!({"path": "db.py", "find": "mysql", "replace": "x"}),
        ),
        call("workspace.readText", json!({"path": "db.py"})),
        Step::Call(
            (0..70)
                .map(|line| {
                    (
                        "workspace.search".into(),
                        json!({"query": line}).to_string(),
                    )
                })
                .collect(),
        ),
        say("Done"),
    ]);
    http.output("agent.run", json!({"prompt": "Go"}));
    let results = provider.results();
    assert_mentions(&results[0], "It takes: path (required), startLine");
    assert_mentions(&results[1], "src/db.py. There is db.py.");
    assert_eq!(results[2]["ok"], false);
    assert_eq!(
        results[3],
        format!("1\t{}", code.trim_end().replace('\n', "\n2\t"))
    );
    assert_mentions(results.last().unwrap(), "Your other 6 did not run");
}

#[test]
fn a_models_words_find_the_names_made_of_them() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", "MAX_AGE\nmaxAge\nmax-age\nmax age\nmax.age\n");
    provider.play([
        call("workspace.search", json!({"query": "max age"})),
        say("Done"),
    ]);
    http.output("agent.run", json!({"prompt": "Go"}));
    assert_mentions(&provider.results()[0], "[Matching lines: 4]");
    let literal = http.output("workspace.search", json!({"query": "max age"}));
    assert_eq!(each(&literal["matches"][0]["matches"], "line"), json!([4]));
}
