use crate::{Home, program, wait_for};

/// An `odinn` command in tmux at 80 by 24, for what a person would see on the screen.
pub struct Tmux<'a>(&'a Home);

impl<'a> Tmux<'a> {
    /// Afterwards it says whether the terminal's modes are as they were.
    pub fn open(home: &'a Home, command: &str) -> Self {
        let script = r#"trap : INT; before=$(stty -g); sh -c 'echo $$ > pid; exec "$0" $1' "$0" "$1"; [ "$before" = "$(stty -g)" ] && echo restored; cat"#;
        let odinn = program("odinn").display().to_string();
        let session = ["new-session", "-d", "-x", "80", "-y", "24"];
        let tmux = Self(home);
        tmux.run(&[&session[..], &["sh", "-c", script, &odinn, command]].concat());
        tmux
    }

    pub fn run(&self, words: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        let ran = tmux
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.root.join("tmux.sock"))
            .args(words)
            .output();
        String::from_utf8_lossy(&ran.expect("tmux is installed").stdout).into()
    }

    /// Gives the screen once it has `text`.
    pub fn expect(&self, text: &str) -> String {
        wait_for(text, || {
            Some(self.run(&["capture-pane", "-p"])).filter(|screen| screen.contains(text))
        })
    }

    pub fn press(&self, key: &str) -> &Self {
        self.run(&["send-keys", key]);
        self
    }

    /// Waits for a chat's prompt.
    pub fn at_prompt(&self) -> &Self {
        wait_for("the prompt", || {
            let screen = self.run(&["capture-pane", "-p"]);
            screen.trim_end().ends_with("\n>").then_some(())
        });
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.run(&["send-keys", "-l", line]);
        self.press("Enter")
    }

    /// Gives what is left on the screen.
    pub fn assert_restored(&self) -> String {
        let screen = self.expect("restored");
        let modes = self.run(&["display", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(modes.trim(), "0 1");
        screen.replace("restored", "").trim().into()
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}
