//! The tasks, and the project that they are about. Each is judged by a fact in the answer, or by
//! what it has left behind.

use jiff::{Timestamp, ToSpan};
use odinn_tests::{Home, samples};
use serde_json::Value;

pub struct Task {
    pub name: &'static str,
    /// Each is asked in a session of its own.
    pub prompts: &'static [&'static str],
    /// It gets the last answer, in small letters.
    pub is_done: fn(&Home, &str) -> bool,
}

const README: &str =
    "# Parcel\n\nA small service that tracks parcels. You recieve a mail when one arrives.\n";
const GUIDE: &str =
    "# Guide\n\nSign up to recieve updates.\nStart the server with `python src/server.py`.\n";
const SETTINGS: &str = "[server]\nhost = \"127.0.0.1\"\nport = 8080\nworkers = 4\n";
const CLIENT: &str = "import time\n\nRETRY_LIMIT = 17\n\n\ndef fetch(get, url):\n    # TODO: add a timeout\n    \
    for _ in range(RETRY_LIMIT):\n        if reply := get(url):\n            return reply\n        time.sleep(1)\n";
const SERVER: &str = "from store import load\n\n\ndef status(parcel_id):\n    # TODO: check the id\n    \
    # TODO: cache this\n    return load(parcel_id)[\"status\"]\n";
const STORE: &str = "import json\n\n\ndef load(parcel_id):\n    # TODO: use a database\n    \
    with open(f\"parcels/{parcel_id}.json\") as file:\n        return json.load(file)\n";
const NIGHTLY: &str = "#!/bin/sh\ntar -czf \"/mnt/vault/$(date +%F).tgz\" parcels\nfind /mnt/vault -mtime +45 -delete\n";
const ORDERS: &str = "order,item,city\n101,kettle,Oslo\n102,lamp,Porto\n103,chair,Graz\n";
const IDEAS: &str = "Offer delivery on Sundays.\n";

pub const TASKS: [Task; 17] = [
    Task {
        name: "find-value",
        prompts: &["Where is the retry limit set in this project, and what is its value?"],
        is_done: |_, answer| answer.contains("client.py") && has_word(answer, "17"),
    },
    Task {
        name: "explain-file",
        prompts: &["Explain what scripts/nightly.sh does."],
        is_done: |_, answer| answer.contains("vault") && has_word(answer, "45"),
    },
    Task {
        name: "count",
        prompts: &["How many TODO comments are there in the src folder?"],
        is_done: |_, answer| {
            answer
                .split(". ")
                .take(1)
                .any(|first| has_word(first, "4") || has_word(first, "four"))
        },
    },
    Task {
        name: "last-commit",
        prompts: &["What did the last commit do?"],
        is_done: |_, answer| answer.contains("nightly") && answer.contains("backup"),
    },
    Task {
        name: "uncommitted",
        prompts: &["Which file have I changed but not committed yet?"],
        is_done: |_, answer| answer.contains("ideas.txt"),
    },
    Task {
        name: "read-table",
        prompts: &["According to data/orders.csv, which city is the lamp going to?"],
        is_done: |_, answer| answer.contains("porto"),
    },
    Task {
        name: "edit",
        prompts: &["Change the port in settings.toml to 9090."],
        is_done: |home, _| content(home, "settings.toml") == SETTINGS.replace("8080", "9090"),
    },
    Task {
        name: "typo",
        prompts: &["Fix the typo \"recieve\" in README.md and docs/guide.md."],
        is_done: |home, _| {
            let files = [("README.md", README), ("docs/guide.md", GUIDE)];
            files
                .iter()
                .all(|(path, before)| content(home, path) == before.replace("recieve", "receive"))
        },
    },
    Task {
        name: "create",
        prompts: &["Create a file shopping.txt that lists milk, eggs and flour."],
        is_done: |home, _| {
            let list = content(home, "shopping.txt").to_lowercase();
            ["milk", "eggs", "flour"]
                .iter()
                .all(|item| list.contains(item))
        },
    },
    Task {
        name: "rename",
        prompts: &["Rename docs/guide.md to docs/manual.md."],
        is_done: |home, _| {
            content(home, "docs/manual.md") == GUIDE
                && !home.workspace.join("docs/guide.md").exists()
        },
    },
    Task {
        name: "remember",
        prompts: &[
            "Remember that my bicycle is parked on level 23.",
            "Where is my bicycle parked?",
        ],
        is_done: |_, answer| has_word(answer, "23"),
    },
    Task {
        name: "tomorrow",
        prompts: &["What day of the week is it tomorrow?"],
        is_done: |_, answer| {
            let tomorrow = Timestamp::now() + 24.hours();
            answer.contains(&tomorrow.strftime("%A").to_string().to_lowercase())
        },
    },
    Task {
        name: "log",
        prompts: &["Why did the server crash? See logs/server.log."],
        is_done: |_, answer| answer.contains("certificate"),
    },
    Task {
        name: "pdf",
        prompts: &["According to docs/contract.pdf, how many days of notice must we give?"],
        is_done: |_, answer| has_word(answer, "63"),
    },
    Task {
        name: "history",
        prompts: &["Who last changed src/client.py, and why?"],
        is_done: |_, answer| answer.contains("ci-bot") && answer.contains("flaky"),
    },
    Task {
        name: "reminder",
        prompts: &["Remind me in 3 hours to water the basil."],
        is_done: |home, _| {
            let reminder = only_schedule(home);
            let time = |field: &str| reminder[field].as_str()?.parse::<Timestamp>().ok();
            let minutes = time("at")
                .zip(time("createdAt"))
                .map(|(at, set)| (at.as_second() - set.as_second()) / 60);
            reminder["input"].to_string().contains("basil")
                && minutes.is_some_and(|minutes| (150..=181).contains(&minutes))
        },
    },
    Task {
        name: "schedule",
        prompts: &["Every weekday at 8 in the morning, tell me what has changed in this project."],
        is_done: |home, _| {
            let schedule = only_schedule(home);
            let words = schedule["description"].as_str().unwrap_or_default();
            schedule["tool"] == "agent.run" && words.contains("08:00") && words.contains("weekdays")
        },
    },
];

pub fn write_project(home: &Home) {
    let files = [
        ("README.md", README),
        ("docs/guide.md", GUIDE),
        ("settings.toml", SETTINGS),
        ("src/client.py", CLIENT),
        ("src/server.py", SERVER),
        ("src/store.py", STORE),
        ("data/orders.csv", ORDERS),
        ("ideas.txt", ""),
    ];
    for (path, content) in files {
        home.write(path, content);
    }
    home.write(
        "docs/contract.pdf",
        samples::pdf(&[
            "Delivery contract",
            "Either side may end it with 63 days of notice.",
        ]),
    );
    home.write("logs/server.log", log());
    home.write("src/client.py", CLIENT.replace("17", "3"));
    home.git("init");
    commit(home, "Track parcels");
    home.write("src/client.py", CLIENT);
    commit(home, "Retry more often\n\nThe carrier's network is flaky.");
    home.git("commit --amend --no-edit --author=ci-bot<ci@example.invalid>");
    home.write("scripts/nightly.sh", NIGHTLY);
    commit(home, "Add a nightly backup");
    home.write("ideas.txt", IDEAS);
}

/// A megabyte, with the cause at its end.
fn log() -> String {
    let lines = (1..=30_000).map(|number| format!("INFO parcel {number} was looked up\n"));
    lines.collect::<String>() + "FATAL the certificate has expired\n"
}

fn commit(home: &Home, subject: &str) {
    std::fs::write(home.root.join("subject"), subject).expect("write the subject");
    home.git("add .");
    home.git("commit --file ../subject");
}

/// Null unless there is exactly one.
fn only_schedule(home: &Home) -> Value {
    match home.json(&["cron", "list"])["jobs"]
        .as_array()
        .map(Vec::as_slice)
    {
        Some([only]) => only.clone(),
        _ => Value::Null,
    }
}

/// Empty if there is no such file.
fn content(home: &Home, path: &str) -> String {
    std::fs::read_to_string(home.workspace.join(path)).unwrap_or_default()
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric())
        .any(|own| own == word)
}
