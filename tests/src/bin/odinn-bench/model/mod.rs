//! Everyday tasks on a real model. Each has a new user and a new copy of one small project, and
//! every question that Odinn asks is answered with yes.

mod tasks;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use odinn_tests::{Client, Home};
use serde_json::json;

use self::tasks::{TASKS, Task};
use crate::measure;

const KEY_VARIABLE: &str = "ODINN_BENCH_API_KEY";
const MAX_TURNS: usize = 8;
const MAX_TOKENS: usize = 600;
const TARGET: f64 = 7.0;

#[derive(clap::Args)]
pub struct Trial {
    /// For `model`: a provider's base URL; its key, if it needs one, is read from
    /// ODINN_BENCH_API_KEY
    #[arg(long, value_name = "URL", requires = "chat_model")]
    provider: Option<String>,

    /// For `model`: the name of the provider's model
    #[arg(long, value_name = "NAME")]
    chat_model: Option<String>,

    /// For `model`: the preset whose ways the provider has
    #[arg(long, value_name = "NAME", default_value = "llamacpp")]
    preset: String,

    /// For `model`: run these tasks alone
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = TASKS.map(|task| task.name))]
    tasks: Vec<String>,
}

pub fn measure(trial: &Trial) {
    let Some((url, model)) = trial.provider.as_deref().zip(trial.chat_model.as_deref()) else {
        return eprintln!("The model was not measured: it needs --provider and --chat-model.");
    };
    // The prompt names the workspace. While that stays the same, a local model need not read it anew.
    let place = tempfile::tempdir().expect("a temporary folder");
    let mut done = 0.0;
    for task in TASKS
        .iter()
        .filter(|task| trial.tasks.is_empty() || trial.tasks.iter().any(|name| name == task.name))
    {
        let (home, http) = new_user(place.path(), &trial.preset, url, model);
        let began = Instant::now();
        let is_done = attempt(task, &home, &http);
        println!(
            "| Task `{}` | {} s | | | {} |",
            task.name,
            began.elapsed().as_secs(),
            if is_done { "yes" } else { "**no**" }
        );
        done += f64::from(is_done);
    }
    if trial.tasks.is_empty() {
        measure::at_least("Everyday tasks done, of 17", done, TARGET, 0);
    }
}

fn new_user(place: &Path, preset: &str, url: &str, model: &str) -> (Home, Client) {
    let mut home = Home::again_within(place);
    let key = std::env::var(KEY_VARIABLE).ok();
    let key_variable = if key.is_some() { KEY_VARIABLE } else { "" };
    home.env.extend(key.map(|key| (KEY_VARIABLE, key)));
    home.env.push(("TZ", "UTC".into()));
    let http = home.start();
    tasks::write_project(&home);
    home.json(&[
        "config",
        "provider",
        "add",
        preset,
        "--base-url",
        url,
        "--model",
        model,
        "--api-key-env",
        key_variable,
    ]);
    home.json(&[
        "config",
        "set",
        "policy.deniedTools",
        r#"["web.fetch", "web.search"]"#,
    ]);
    (home, http)
}

fn attempt(task: &Task, home: &Home, http: &Client) -> bool {
    let mut answer = String::new();
    for prompt in task.prompts {
        answer = ask_in_new_session(http, prompt);
    }
    (task.is_done)(home, &answer.to_lowercase())
}

/// Gives the answer, which is empty if the run failed. The whole exchange goes to stderr.
fn ask_in_new_session(http: &Client, prompt: &str) -> String {
    let session = http.post("/sessions", json!({}))["id"].take();
    let input = json!({
        "prompt": prompt,
        "sessionId": session,
        "converse": true,
        "maxTurns": MAX_TURNS,
        "maxTokens": MAX_TOKENS,
    });
    let id = http.post("/jobs", json!({"tool": "agent.run", "input": input}))["job"]["id"].take();
    let job = loop {
        for approval in http.get("/approvals").ok().as_array().into_iter().flatten() {
            http.send(
                &format!(
                    "POST /approvals/{}/approve",
                    approval["id"].as_str().unwrap_or_default()
                ),
                json!({}),
            );
        }
        let job = http
            .get(&format!("/jobs/{}", id.as_str().unwrap_or_default()))
            .ok();
        if job["completedAt"].is_string() {
            break job;
        }
        std::thread::sleep(Duration::from_millis(200));
    };
    let messages =
        http.output("session.conversation", json!({"sessionId": session}))["messages"].take();
    for message in messages.as_array().into_iter().flatten().rev() {
        eprintln!("{}: {}", message["role"], message["content"]);
        message["steps"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|step| eprintln!("    {step}"));
    }
    if job["status"] != "completed" {
        eprintln!("failed: {}", job["error"]);
        return String::new();
    }
    messages[0]["content"].as_str().unwrap_or_default().into()
}
