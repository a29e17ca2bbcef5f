//! The real programs, on real files. One binary, so that it is linked once.

#![allow(
    clippy::unwrap_used,
    reason = "helpers outside #[test] functions are test code too"
)]

mod agent;
mod approvals;
mod archive;
mod audit;
mod backup;
mod calendars;
mod changes;
mod chat;
mod chat_screen;
mod cli;
mod commits;
mod compaction;
mod config;
mod consent;
mod daemon;
mod documents;
mod drafts;
mod editors;
mod folders;
mod for_people;
mod gateway;
mod git;
mod graphs;
mod histories;
mod interfaces;
mod jobs;
mod kept_aside;
mod learning;
mod mail;
mod manual;
mod mcp;
mod mcp_conformance;
mod mcp_faults;
mod mcp_sign_in;
mod mcp_use;
mod meaning;
mod memory;
mod model_tools;
mod models;
mod modules;
mod notices;
mod outages;
mod outside;
mod profile;
mod promises;
mod proof;
mod providers;
mod proxy;
mod questions;
mod records;
mod references;
mod reminders;
mod runs;
mod sandbox;
mod scheduled_runs;
mod service;
mod skills;
mod small_models;
mod spending;
mod stored;
mod triggers;
mod tui;
mod turns;
mod update;
mod watching;
mod workbench;
mod workspace;

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::Value;

/// One field of each object in a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn node() -> String {
    std::env::var("ODINN_TEST_NODE")
        .expect("ODINN_TEST_NODE names Node.js 22, after `npm ci` in tests/node")
}

/// A server that prints its port first. It ends with this.
struct Listening {
    process: Child,
    port: u16,
}

impl Listening {
    fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = lines.find_map(|line| line.unwrap().parse().ok()).unwrap();
        std::thread::spawn(|| lines.count());
        Self { process, port }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn python() -> String {
    std::env::var("ODINN_TEST_PYTHON")
        .expect("ODINN_TEST_PYTHON names a Python with tests/python/requirements.txt")
}

#[track_caller]
fn assert_mentions(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}

#[test]
fn every_file_here_is_a_module() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/e2e")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(
            name == "main" || include_str!("main.rs").contains(&format!("mod {name};")),
            "{name}"
        );
    }
}
