//! A real container engine, as `tests/engine` starts it.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Home, home::succeeded};

pub struct Engine {
    pub socket: PathBuf,
}

impl Engine {
    pub const IMAGE: &str = "odinn-test";

    /// The one that `ODINN_TEST_ENGINE` names.
    pub fn named() -> Option<Self> {
        std::env::var_os("ODINN_TEST_ENGINE").map(|socket| Self {
            socket: socket.into(),
        })
    }

    pub fn shared() -> Self {
        Self::named().expect("ODINN_TEST_ENGINE, which `tests/engine up DIR` prints")
    }

    pub fn start_in(folder: &Path) -> Self {
        script("up", folder, "docker");
        Self {
            socket: folder.join("engine.sock"),
        }
    }

    pub fn start_podman_in(folder: &Path) -> Self {
        script("up", folder, "podman");
        Self {
            socket: folder.join("engine.sock"),
        }
    }

    /// Makes the image that has Python, gcc and make, and gives its name.
    pub fn image_with_tools(&self) -> &'static str {
        script("tools", self.socket.parent().expect("its folder"), "");
        "odinn-test-tools"
    }

    pub fn stop(&self) {
        script("down", self.socket.parent().expect("its folder"), "");
    }

    pub fn kill(&self) {
        let pid = std::fs::read_to_string(self.socket.with_extension("pid")).expect("read its pid");
        kill_process(
            pid.trim()
                .parse()
                .ok()
                .and_then(Pid::from_raw)
                .expect("a pid"),
            Signal::KILL,
        )
        .expect("kill it");
    }

    #[track_caller]
    pub fn docker(&self, words: &[&str]) -> String {
        let host = format!("--host=unix://{}", self.socket.display());
        succeeded(
            Command::new("docker")
                .arg(host)
                .args(words)
                .output()
                .expect("docker is installed"),
        )
    }

    /// How many containers, running or not, have a workspace of this user's.
    pub fn containers_of(&self, home: &Home) -> usize {
        self.docker(&["ps", "--all", "--no-trunc", "--format={{.Mounts}}"])
            .lines()
            .filter(|mounts| mounts.contains(&*home.state.to_string_lossy()))
            .count()
    }
}

impl Home {
    pub fn set_up_workbench(&self, socket: &Path, image: &str, flags: &[&str]) {
        let socket = socket.to_string_lossy();
        self.json(
            &[
                &[
                    "workbench",
                    "setup",
                    "--yes",
                    "--image",
                    image,
                    "--socket",
                    &socket,
                ],
                flags,
            ]
            .concat(),
        );
    }

    pub fn set_up_sandbox(&self, socket: &Path) {
        self.json(&[
            "sandbox",
            "setup",
            "--image",
            Engine::IMAGE,
            "--yes",
            "--socket",
            &socket.to_string_lossy(),
        ]);
    }
}

fn script(action: &str, folder: &Path, kind: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/engine");
    succeeded(
        Command::new(script)
            .arg(action)
            .arg(folder)
            .arg(kind)
            .output()
            .expect("the script runs"),
    );
}
