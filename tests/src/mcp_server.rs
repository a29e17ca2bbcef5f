//! An MCP server that does as a script says.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::Home;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/scripted_mcp_server.py");

pub struct McpServer {
    script: PathBuf,
    /// What `odinn mcp add` has said on stderr.
    pub notices: String,
}

impl McpServer {
    /// `script` has `tools`, and may have `resources` and `prompts`.
    pub fn add(home: &Home, name: &str, script: &Value) -> Self {
        let mut server = Self {
            script: home.root.join(format!("{name}.json")),
            notices: String::new(),
        };
        server.rewrite(script);
        let script = server.script.to_string_lossy();
        let added = home.odinn(&[
            "mcp", "add", name, "--env", "PATH", "--", "python3", PROGRAM, &script,
        ]);
        server.notices = String::from_utf8_lossy(&added.stderr).into();
        assert!(added.status.success(), "{}", server.notices);
        server
    }

    pub fn rewrite(&self, script: &Value) {
        fs::write(&self.script, script.to_string()).expect("write the script");
    }

    /// Each with its `tool` and its `arguments`.
    pub fn calls(&self) -> Vec<Value> {
        let calls = fs::read_to_string(self.script.with_extension("calls")).unwrap_or_default();
        calls
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// For a script: a tool that says that it only reads.
    pub fn reading(name: &str, result: &str) -> Value {
        json!({"name": name, "result": result, "annotations": {"readOnlyHint": true}})
    }
}
