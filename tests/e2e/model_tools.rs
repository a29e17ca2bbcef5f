//! What a model is told of its surroundings, and what its tools show it.

use odinn_tests::{
    Client,
    provider::{Provider, Step, call, say},
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions, each};

/// What the model is shown for each call, all made in one reply.
pub fn shown<const N: usize>(
    http: &Client,
    provider: &Provider,
    calls: [(&str, Value); N],
) -> [Value; N] {
    let calls = calls.map(|(tool, input)| (tool.to_owned(), input.to_string()));
    provider.play([Step::Call(calls.into()), say("Done")]);
    http.output("agent.run", json!({"prompt": "Go"}));
    provider.results().try_into().unwrap()
}

#[test]
fn the_model_is_told_where_it_is_and_gets_each_guide_down_to_there() {
    let (home, http, provider) = Provider::serving();
    home.git("init");
    home.write("AGENTS.md", "Root rule");
    home.write("CLAUDE.md", "Overruled");
    home.write("app/CLAUDE.md", "App rule");
    home.write("other/AGENTS.md", "Elsewhere");
    let folder = home.write("app/src/a.txt", "").with_file_name("");
    std::fs::write(home.state.join("AGENTS.md"), "\u{feff}Own rule\r\n").unwrap();
    provider.always(say("Hi"));

    home.text(&["ask", "--workspace", "app/src", "Hello"]);
    let [system, question] =
        [0, 1].map(|index| provider.last()["messages"][index]["content"].to_string());
    let places = ["Own rule", "Root rule", "App rule"].map(|rule| system.find(rule).unwrap());
    assert!(places.is_sorted());
    assert!(!system.contains("Overruled"));
    assert!(!system.contains("Elsewhere"));
    assert_mentions(&system, folder.to_str().unwrap().trim_end_matches('/'));
    assert_mentions(&system, std::env::consts::OS);
    assert_mentions(&question, "The Git branch is main. Nobody is there");

    http.output("agent.run", conversation(&http)("Hello"));
    assert_mentions(&provider.last()["messages"][1], "The owner is there");

    let own = std::fs::File::options()
        .append(true)
        .open(home.state.join("AGENTS.md"));
    own.unwrap().set_len(1 << 40).unwrap();
    home.text(&["ask", "Hello"]);
    let system = &provider.last()["messages"][0];
    assert_mentions(system, "Own rule");
    assert_mentions(system, "[Cut here: the file has 1099511627776 bytes.]");
}

#[test]
fn a_search_takes_an_expression_a_glob_and_context_and_names_what_it_did_not_read() {
    let (home, http, provider) = Provider::serving();
    home.write("src/a.c", b"/* caf\xe9 */\nint total_1;\nend\n");
    home.write("src/b.txt", "int total_2;\n");
    home.write("big.log", "fine\n".repeat(210_000) + "it crashed\n");
    home.write("blob.bin", b"crashed\0");
    let [by_regex, last_line, one_file, by_name, broken] = shown(
        &http,
        &provider,
        [
            (
                "workspace.search",
                json!({"query": r"total_\d", "regex": true, "glob": "*.c", "context": 1}),
            ),
            ("workspace.search", json!({"query": "crashed"})),
            (
                "workspace.search",
                json!({"query": "fine", "path": "big.log"}),
            ),
            ("workspace.list", json!({"glob": "B.tx"})),
            ("workspace.search", json!({"query": "(", "regex": true})),
        ],
    );
    assert_eq!(
        by_regex,
        "[Matching lines: 1]\nsrc/a.c\n1-/* caf\u{fffd} */\n2:int total_1;\n3-end"
    );
    assert_mentions(last_line.as_str().unwrap(), "big.log\n210001:it crashed");
    assert_mentions(&last_line, "blob.bin (binary)");
    assert_mentions(one_file, "209900 later lines match too");
    assert_eq!(by_name, "src/b.txt");
    assert_mentions(broken, "unclosed group");
}

#[test]
fn a_read_has_line_numbers_and_a_long_file_its_end() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", b"one\r\ncaf\xe9\r\n");
    home.write(
        "big.log",
        "fine and well\n".repeat(700_000) + "it crashed\n",
    );
    let [short, long, late] = shown(
        &http,
        &provider,
        [
            (
                "workspace.readText",
                json!({"path": home.workspace.join("a.txt")}),
            ),
            ("workspace.readText", json!({"path": "big.log"})),
            (
                "workspace.readText",
                json!({"path": "big.log", "startLine": 700_001}),
            ),
        ],
    );
    assert_eq!(short, "1\tone\n2\tcaf\u{fffd}");
    assert_mentions(&long, "are not shown. Read on with startLine");
    assert!(long.as_str().unwrap().ends_with("700001\tit crashed"));
    assert_eq!(late, "700001\tit crashed");
    let tools = provider.last()["tools"].to_string();
    assert!(!tools.contains("\"workspace_read\""));
}

#[test]
fn a_failed_patch_reads_as_a_failure_and_shows_the_nearest_lines_to_the_model_alone() {
    let (home, http, provider) = Provider::serving();
    home.write(
        "a.py",
        "def total():\n\treturn marker_sum(prices)\nx = 1\nx = 1\n",
    );
    let [missed, ambiguous] = shown(
        &http,
        &provider,
        [
            (
                "workspace.patch",
                json!({"path": "a.py", "find": "    return marker_sum(price)", "replace": ""}),
            ),
            (
                "workspace.patch",
                json!({"path": "a.py", "find": "x = 1", "replace": "x = 2"}),
            ),
        ],
    );
    assert_eq!(missed["ok"], false);
    assert_mentions(
        missed["conflicts"][0]["nearest"].as_str().unwrap(),
        "2\t\treturn marker_sum(prices)",
    );
    assert_eq!(ambiguous["ok"], false);
    assert_eq!(ambiguous["conflicts"][0]["nearest"], "3\tx = 1\n4\tx = 1");
    assert!(!home.state_holds("marker_sum"));

    home.json(&[
        "config",
        "set",
        "policy.deniedTools",
        r#"["workspace.readText"]"#,
    ]);
    let report = http.output(
        "workspace.patch",
        json!({"operation": "edit", "path": "a.py", "find": "x = 1", "replace": ""}),
    );
    assert!(report["conflicts"][0]["nearest"].is_null());
}

#[test]
fn a_name_is_changed_in_many_files_by_one_approval_and_one_undo() {
    let (home, http, provider) = Provider::serving();
    for path in ["a.py", "src/b.py", "src/c.txt"] {
        home.write(path, "load(reload)\n");
    }
    home.write("none.py", "reload\n");
    let before = home.tree();
    let rename = json!({"glob": "*.py", "find": "load", "replace": "fetch", "replaceAll": true, "wholeWord": true});
    provider.play([call("workspace.patch", rename), say("Done")]);
    let approval = http.output("agent.run", json!({"prompt": "Go"}))["pendingApproval"].take();
    assert_eq!(
        approval["input"]["diff"]
            .as_str()
            .unwrap()
            .matches("+fetch(reload)")
            .count(),
        2
    );
    home.json(&["approve", approval["id"].as_str().unwrap()]);
    provider.wait_for_requests(2);
    assert_eq!(
        provider.results()[0]["changed"],
        json!(["a.py", "src/b.py"])
    );
    home.json(&["undo", "--yes"]);
    assert_eq!(home.tree(), before);
}

#[test]
fn the_reads_of_one_reply_run_side_by_side_and_answer_in_order() {
    let (home, http, provider) = Provider::serving();
    let reads = ["a", "b", "c"].map(|name| {
        home.write(name, name);
        (
            "workspace.readText".to_owned(),
            json!({"path": name}).to_string(),
        )
    });
    provider.play([Step::Call(reads.into()), say("Done")]);
    let stream = http
        .send(
            "POST /run/stream",
            json!({"tool": "agent.run", "input": {"prompt": "Go"}}),
        )
        .text;
    let news = stream
        .split("event: tool\ndata: ")
        .skip(1)
        .map(|event| serde_json::from_str::<Value>(event.lines().next().unwrap()).unwrap());
    let statuses = each(&news.collect(), "status");
    assert_eq!(statuses, json!([["started"; 3], ["completed"; 3]].concat()));
    assert_eq!(provider.results(), ["1\ta", "1\tb", "1\tc"]);
}

#[test]
fn history_reads_as_git_prints_it() {
    let (home, http, provider) = Provider::serving();
    home.git("init");
    home.write("a.txt", "one\n");
    home.git("add .");
    home.git("commit -m Start -m Because");
    let [log, blame, show] = shown(
        &http,
        &provider,
        [
            ("git.log", json!({"since": "1 week ago"})),
            ("git.blame", json!({"path": "./a.txt"})),
            ("git.show", json!({})),
        ],
    );
    assert!(
        log.as_str()
            .unwrap()
            .ends_with(" Test: Start\n  Because\n  [A a.txt]"),
        "{log}"
    );
    assert!(
        blame.as_str().unwrap().ends_with(" Test: Start\n1\tone"),
        "{blame}"
    );
    assert!(show.as_str().unwrap().ends_with("+one\n"), "{show}");
}
