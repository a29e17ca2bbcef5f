//! What the command answers by itself, with no daemon.

use std::process::Command;

fn odinn(words: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_odinn"))
        .args(words)
        .output()
        .expect("odinn runs");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

#[test]
fn help_version_and_completions_touch_no_state() {
    let state = ["--state", "/dev/null/none"];
    assert_eq!(
        odinn(&[&["--version"], &state[..]].concat()).trim(),
        env!("CARGO_PKG_VERSION")
    );
    assert!(odinn(&[&["help"], &state[..]].concat()).contains("odinn audit verify"));
    assert!(odinn(&["help", "config", "set"]).contains("--confirm-impact"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(odinn(&["completions", shell]).contains("rotate-key"));
    }
}
