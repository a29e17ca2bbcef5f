//! `odinn tui`, in tmux at 80 by 24.

use odinn_tests::{
    Home, Tmux,
    provider::{Provider, call, say},
};
use serde_json::json;

use crate::assert_mentions;

#[test]
fn it_follows_the_daemon_and_answers_approvals() {
    let (mut home, http, provider) = Provider::serving();
    let write = |path| {
        call(
            "workspace.mutate",
            json!({"operation": "write", "path": path, "content": "one\x1b[2J\n"}),
        )
    };
    provider.play([write("yes.txt"), write("no.txt"), say("Done")]);
    {
        let tmux = Tmux::open(&home, "tui");
        tmux.expect("Nothing waits for you.");
        http.post(
            "/cron",
            json!({"name": "Morning\x1b[2J", "schedule": "@daily", "tool": "git.status"}),
        );
        http.post(
            "/jobs",
            json!({"tool": "agent.run", "input": {"prompt": "Write"}}),
        );
        let screen = tmux.expect("Approvals (1)");
        for shown in [
            "local:small",
            "awaiting-approval agent.run",
            "Morning\u{fffd}[2J",
            "task.approval_required",
        ] {
            assert_mentions(&screen, shown);
        }
        tmux.press("Enter").expect(r"+one\x1b[2J");
        tmux.press("a").expect("no.txt");
        tmux.press("d").expect("d deny");
        tmux.press("d").expect("completed         agent.run");
        assert!(home.workspace.join("yes.txt").exists());
        assert!(!home.workspace.join("no.txt").exists());
        assert_eq!(tmux.press("q").assert_restored(), "");
    }
    home.stop();
    assert_mentions(home.fails(&["tui"]), "needs a terminal");
}

#[test]
fn it_approves_only_what_has_been_read_to_its_end() {
    let (home, http, provider) = Provider::serving();
    let content = format!("{}{}+hidden\n", "line\n".repeat(20), " ".repeat(75));
    provider.play([
        call(
            "workspace.mutate",
            json!({"operation": "write", "path": "a", "content": content}),
        ),
        say("Done"),
    ]);
    http.post(
        "/jobs",
        json!({"tool": "agent.run", "input": {"prompt": "Write"}}),
    );
    let tmux = Tmux::open(&home, "tui");
    tmux.expect("Approvals (1)");
    tmux.press("Enter").expect("more lines below");
    tmux.press("a").expect("Scroll to the end");
    assert!(!home.workspace.join("a").exists());
    tmux.press("PageDown").press("PageDown").expect("↳+hidden");
    tmux.press("a");
    provider.wait_for_requests(2);
}

#[test]
fn it_outlasts_the_daemon_and_restores_the_terminal_on_a_signal() {
    let home = Home::default();
    let tmux = Tmux::open(&home, "tui");
    tmux.expect("gateway closed");
    home.json(&["stop"]);
    tmux.expect("Odinn is not running");
    home.json(&["run", "--tool", "job.healthcheck"]);
    tmux.expect("task.completed");
    let pid = std::fs::read_to_string(home.workspace.join("pid")).unwrap();
    assert!(
        home.command("kill")
            .arg(pid.trim())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(tmux.assert_restored(), "");
}
