use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Client, Database, wait_for};

/// A program that was built along with the one that is running.
pub fn program(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("the path of this program");
    let built = own
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    built.unwrap_or_else(|| panic!("{name} is not built; use cargo's --workspace"))
}

/// A user of its own: a home, a state folder, a workspace and a cleared environment.
pub struct Home {
    pub root: PathBuf,
    pub state: PathBuf,
    pub workspace: PathBuf,
    pub env: Vec<(&'static str, String)>,
    daemon: Option<Child>,
    _folder: TempDir,
}

impl Default for Home {
    fn default() -> Self {
        Self::within(&std::env::temp_dir())
    }
}

impl Home {
    pub fn within(parent: &Path) -> Self {
        Self::of(tempfile::tempdir_in(parent).expect("a temporary folder"))
    }

    /// With the same paths as the last one in `parent`, which must be gone.
    pub fn again_within(parent: &Path) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("user")
            .rand_bytes(0)
            .tempdir_in(parent);
        Self::of(folder.expect("a temporary folder"))
    }

    fn of(folder: TempDir) -> Self {
        let root = folder.path().canonicalize().expect("its real path");
        let state = root.join("state");
        let workspace = root.join("work");
        fs::create_dir(&workspace).expect("make the workspace");
        Self {
            root,
            state,
            workspace,
            env: Vec::new(),
            daemon: None,
            _folder: folder,
        }
    }

    /// A new user with a daemon that serves HTTP.
    pub fn serving() -> (Self, Client) {
        let mut home = Self::default();
        let client = home.start();
        (home, client)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .current_dir(&self.workspace)
            .stdin(Stdio::null());
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", &self.root);
        // No test reaches an engine that it has not named.
        command.env(
            "DOCKER_HOST",
            format!("unix://{}/no-engine.sock", self.root.display()),
        );
        command
            .env("ODINN_STATE_DIR", &self.state)
            .envs(self.env.iter().cloned());
        command
    }

    /// Runs `odinnd` on a free port, and returns once it answers.
    pub fn start(&mut self) -> Client {
        let mut odinnd = self.command(program("odinnd"));
        odinnd.args(["--port", "0", "--workspace", "."]);
        self.start_with(odinnd)
    }

    pub fn start_with(&mut self, mut command: Command) -> Client {
        let log = self.root.join("stderr");
        let spawned = command
            .stderr(File::create(&log).expect("make a file"))
            .spawn();
        let daemon = self.daemon.insert(spawned.expect("odinnd runs"));
        let port = wait_for("the daemon to serve", || {
            let log = fs::read_to_string(&log).ok()?;
            assert!(
                matches!(daemon.try_wait(), Ok(None)),
                "the daemon ended: {log}"
            );
            log.contains("is serving").then(|| port_in(&log))
        });
        self.client(port)
    }

    /// Runs `odinn start` on a free port, and gives its output too.
    pub fn open_gateway(&self) -> (Client, String) {
        let printed = self.text(&["start", "--port", "0", "--no-open"]);
        (self.client(port_in(&printed)), printed)
    }

    pub fn client(&self, port: u16) -> Client {
        Client::new(port).with("authorization", &format!("Bearer {}", self.token()))
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.state.join("gateway.token"))
            .expect("read the token")
            .trim()
            .into()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.daemon.as_ref().expect("a daemon was started"))
    }

    pub fn resident_megabytes(&self) -> f64 {
        let listed = Command::new("ps")
            .args(["-o", "rss=", "-p", &self.pid().to_string()])
            .output();
        succeeded(listed.expect("ps runs"))
            .trim()
            .parse::<f64>()
            .expect("a size in KiB")
            * 1024.0
            / 1e6
    }

    /// Installs the embedding model from a folder, and waits until every memory is embedded.
    pub fn install_model(&self, folder: &Path) {
        self.install_model_with(folder, &[]);
    }

    pub fn install_model_with(&self, folder: &Path, flags: &[&str]) {
        self.json(
            &[
                &[
                    "memory",
                    "model",
                    "install",
                    "--from",
                    &folder.to_string_lossy(),
                ],
                flags,
            ]
            .concat(),
        );
        self.wait_for_model("pending", 0.into());
    }

    /// Returns once this field of `odinn memory model status` has this value.
    pub fn wait_for_model(&self, field: &str, expected: Value) {
        wait_for("the model", || {
            std::thread::sleep(Duration::from_millis(100));
            (self.json(&["memory", "model", "status"])[field] == expected).then_some(())
        });
    }

    pub fn stop(&mut self) -> ExitStatus {
        self.end_with(Signal::TERM)
    }

    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    fn end_with(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).expect("signal the daemon");
        self.daemon
            .take()
            .expect("a daemon was started")
            .wait()
            .expect("the daemon ends")
    }

    pub fn odinn(&self, words: &[&str]) -> Output {
        self.command(program("odinn"))
            .args(words)
            .output()
            .expect("odinn runs")
    }

    /// Runs `odinn` with this on its stdin.
    pub fn piped(&self, words: &[&str], input: impl AsRef<[u8]>) -> Output {
        let file = self.root.join("stdin");
        fs::write(&file, input).expect("write the input");
        self.command(program("odinn"))
            .args(words)
            .stdin(File::open(file).expect("open it"))
            .output()
            .expect("odinn runs")
    }

    /// The stdout of an `odinn` command that must succeed.
    #[track_caller]
    pub fn text(&self, words: &[&str]) -> String {
        succeeded(self.odinn(words))
    }

    #[track_caller]
    pub fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.text(words)).expect("stdout is one JSON value")
    }

    /// The stderr of a command that must fail and print nothing.
    #[track_caller]
    pub fn fails(&self, words: &[&str]) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.odinn(words);
        assert!(!status.success(), "{}", String::from_utf8_lossy(&stdout));
        assert!(stdout.is_empty(), "{}", String::from_utf8_lossy(&stdout));
        String::from_utf8_lossy(&stderr).into()
    }

    /// The report of a check that must not pass.
    #[track_caller]
    pub fn failed_check(&self, words: &[&str]) -> Value {
        let output = self.odinn(words);
        assert!(
            !output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
        serde_json::from_slice(&output.stdout).expect("stdout is one JSON value")
    }

    /// Runs `git` in the workspace. `line` is split at spaces.
    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = self.command("git");
        git.env("GIT_CONFIG_NOSYSTEM", "1").args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        git.args([
            "-c",
            "init.defaultBranch=main",
            "-c",
            "protocol.file.allow=always",
            "-c",
            "gc.auto=0",
        ]);
        succeeded(
            git.args(line.split(' '))
                .output()
                .expect("git is installed"),
        )
    }

    /// Puts a file in the workspace.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().expect("a folder")).expect("make the folder");
        fs::write(&path, content).expect("write the file");
        path
    }

    /// Every path in the workspace, with its mode and its bytes.
    pub fn tree(&self) -> Vec<(PathBuf, u32, Vec<u8>)> {
        let mut tree = Vec::new();
        let mut folders = vec![self.workspace.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).expect("read a folder").flatten() {
                let metadata = entry.metadata().expect("its mode");
                folders.extend(metadata.is_dir().then(|| entry.path()));
                tree.push((
                    entry.path(),
                    metadata.mode(),
                    fs::read(entry.path()).unwrap_or_default(),
                ));
            }
        }
        tree.sort();
        tree
    }

    /// Adds the MCP server `raw`, whose tools are `echo`, `fail`, `flood` and `hang`.
    pub fn add_raw_mcp_server(&self) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/raw_mcp_server.py");
        self.json(&[
            "mcp", "add", "raw", "--env", "PATH", "--", "python3", script,
        ]);
    }

    pub fn alter_database(&self, sql: &str) {
        let mut database = Database::open(&self.state.join("odinn.db"));
        database.execute(sql);
        database.close();
    }

    /// Whether any file in the state folder has this text in it.
    pub fn state_holds(&self, text: &str) -> bool {
        holds(&self.state, text.as_bytes())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            self.kill();
        }
        // One may have been started on demand.
        self.odinn(&["stop"]);
    }
}

fn holds(path: &Path, needle: &[u8]) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), needle)),
        Err(_) => {
            fs::read(path).is_ok_and(|content| memchr::memmem::find(&content, needle).is_some())
        }
    }
}

#[track_caller]
pub(crate) fn succeeded(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn port_in(text: &str) -> u16 {
    let port = text
        .split_once("http://127.0.0.1:")
        .and_then(|(_, rest)| rest.split('/').next()?.parse().ok());
    port.unwrap_or_else(|| panic!("no address in {text}"))
}
