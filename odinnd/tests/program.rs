//! Having a test here also makes `cargo test` build the daemon, which the end-to-end tests run.

use std::process::Command;

#[test]
fn the_daemon_names_its_version() {
    let output = Command::new(env!("CARGO_BIN_EXE_odinnd"))
        .arg("--version")
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("odinnd {}\n", odinn_proto::VERSION)
    );
}
