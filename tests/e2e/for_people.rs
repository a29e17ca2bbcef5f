//! Tables, short ids and grouped help.

use odinn_tests::{Home, Terminal, Tmux};
use serde_json::Value;

use crate::{assert_mentions, text};

#[test]
fn tables_are_for_whoever_asks_and_a_pipe_keeps_its_json() {
    let (home, http) = Home::serving();
    home.json(&[
        "memory",
        "remember",
        "--text",
        &"Tea\x1b[2J at five. ".repeat(30),
    ]);
    assert!(
        home.text(&["remind", "--in", "20m", "Tea", "--human"])
            .starts_with("Once, on ")
    );
    assert_mentions(home.text(&["cron", "list", "--human"]), "in 20 min");
    let long = format!("{}the end", "A long reminder. ".repeat(30));
    home.json(&["remind", "--in", "1ms", &long]);
    http.inbox_with(1, "answers");
    assert_mentions(home.text(&["inbox", "--read", "--human"]), "the end");
    assert_eq!(
        home.text(&["job", "list", "--human"]),
        "There is nothing to show.\n"
    );
    let table = Tmux::open(&home, "memory search --human").assert_restored();
    let lines = Vec::from_iter(table.lines());
    assert_eq!(lines.len(), 2, "{table}");
    assert_mentions(lines[1], "Tea\u{fffd}[2J");
    let short_id = lines[1].split(' ').next().unwrap();
    assert_mentions(home.json(&["memory", "open", "--id", short_id]), "at five");

    home.json(&["config", "set", "cli.output", "human"]);
    assert!(home.json(&["runs"]).is_array());
    Terminal::open(&home, &["runs"])
        .expect("STATUS")
        .expect("\x1b[32mcompleted");
    Terminal::open(&home, &["runs", "--json"]).expect("\"status\": \"completed\"");
    assert_mentions(
        home.fails(&["config", "set", "cli.output", "yaml"]),
        "cli.output",
    );
}

#[test]
fn status_and_doctor_fit_one_screen_and_start_with_what_needs_attention() {
    let (home, _) = Home::serving();
    let rule = r#"[{"id": "ask", "type": "tool.requires-approval", "values": ["text.echo"]}]"#;
    home.json(&["config", "set", "policy.invariants", rule]);
    home.json(&[
        "run",
        "--tool",
        "text.echo",
        "--input-json",
        r#"{"text": "hello"}"#,
    ]);
    let status = Tmux::open(&home, "status --human").assert_restored();
    assert!(
        status.starts_with("! Calls that wait for your approval: 1\n  `odinn approvals`"),
        "{status}"
    );
    assert_mentions(home.text(&["approvals", "--human"]), r#""text": "hello""#);
    for number in 0..30 {
        home.json(&[
            "config",
            "provider",
            "add",
            &format!("p{number}"),
            "--base-url",
            "https://example.com/v1",
            "--model",
            "m",
            "--api-key-env",
            &format!("P{number}_API_KEY"),
        ]);
    }
    let doctor = home.text(&["doctor", "--human"]);
    assert!(doctor.lines().count() <= 22, "{doctor}");
    assert_mentions(doctor, "more, which `odinn doctor --json` lists");
}

#[test]
fn the_start_of_an_id_is_enough_unless_it_could_be_two() {
    let (home, _) = Home::serving();
    let id_of = |made: Value| text(&made["id"]).to_owned();
    let first = id_of(home.json(&["session", "create", "--title", "Garden"]));
    let rename = ["session", "rename", "--session=sess_0", "--title", "sess_0"];
    home.json(&rename);
    assert_eq!(
        home.json(&["session", "read", "--session", &first[5..12]])["session"]["title"],
        "sess_0"
    );
    let second = id_of(home.json(&["session", "create", "--title", "Invoices"]));
    let refusal = home.fails(&rename);
    assert_mentions(&refusal, &first);
    assert_mentions(&refusal, &format!("{second}  Invoices"));

    for id in ["build-10", "deploy-staging"] {
        home.json(&[
            "job",
            "submit",
            "--id",
            id,
            "--tool",
            "workspace.list",
            "--wait",
        ]);
    }
    Terminal::open(&home, &["job", "show", "dep"]).expect("deploy-staging");
    assert_mentions(home.fails(&["job", "show", "build-1"]), "not found");
    for verb in ["show", "cancel", "wait"] {
        assert_mentions(home.fails(&["job", verb, "deploy"]), "not found");
    }
    Terminal::open(&home, &["job", "cancel", "deploy"])
        .expect("Do you mean deploy-staging?")
        .press("n\r")
        .expect("nothing was changed");
    assert_mentions(
        home.json(&["job", "submit", "--id", "dep", "--tool", "workspace.list"]),
        "\"dep\"",
    );

    let add = [
        "cron",
        "add",
        "--name",
        "Morning digest",
        "--schedule",
        "0 8 * * *",
        "--tool",
        "workspace.list",
    ];
    home.json(&add);
    home.json(&["cron", "run", "morning digest"]);
    home.json(&add);
    assert_mentions(
        home.fails(&["cron", "remove", "Morning digest"]),
        "ambiguous",
    );
}

#[test]
fn help_starts_with_the_daily_commands_and_gives_examples() {
    let home = Home::default();
    for words in [&["--help"][..], &["help"]] {
        assert_mentions(home.text(words), "Every day:\n  chat ");
    }
    assert_mentions(
        home.text(&["cron", "add", "--help"]),
        "Examples:\n  odinn cron add --name digest",
    );
}
