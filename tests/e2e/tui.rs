//! `odinn tui`, in tmux at 80 by 24.

use odinn_tests::{
    Home, program,
    provider::{Provider, call, say},
    wait_for,
};
use serde_json::json;

use crate::assert_mentions;

struct Tmux<'a>(&'a Home);

impl<'a> Tmux<'a> {
    /// Afterwards it says whether the terminal's modes are as they were.
    fn open(home: &'a Home) -> Self {
        let script = r#"before=$(stty -g); sh -c 'echo $$ > pid; exec "$0" tui' "$0"; [ "$before" = "$(stty -g)" ] && echo restored; cat"#;
        let tmux = Self(home);
        tmux.run(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "sh",
            "-c",
            script,
            program("odinn").to_str().unwrap(),
        ]);
        tmux
    }

    fn run(&self, words: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        let ran = tmux
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.root.join("tmux.sock"))
            .args(words)
            .output();
        String::from_utf8(ran.expect("tmux is installed").stdout).unwrap()
    }

    fn expect(&self, text: &str) -> String {
        wait_for(text, || {
            Some(self.run(&["capture-pane", "-p"])).filter(|screen| screen.contains(text))
        })
    }

    fn press(&self, key: &str) -> &Self {
        self.run(&["send-keys", key]);
        self
    }

    fn assert_restored(&self) {
        assert_eq!(self.expect("restored").trim(), "restored");
        assert_eq!(
            self.run(&["display", "-p", "#{alternate_on} #{cursor_flag}"])
                .trim(),
            "0 1"
        );
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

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
        let tmux = Tmux::open(&home);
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
        tmux.press("q").assert_restored();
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
    let tmux = Tmux::open(&home);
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
    let tmux = Tmux::open(&home);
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
    tmux.assert_restored();
}
