//! Git, much as its own commands print it.

use jiff::{Timestamp, tz::TimeZone};
use odinn_core::{json::items, text};
use serde_json::Value;

use super::{number_of, numbered, show, text_of};

const ID_DIGITS: usize = 10;
/// For each commit of a log. `git.show` has more.
const MAX_LOG_FILES: usize = 8;
const MAX_LOG_BODY_BYTES: usize = 600;
const PATCH_GOES_ON: &str = "[The patch goes on past 256 KiB. Ask for one path at a time.]";

pub fn status(status: &mut Value) {
    let mut lines = vec![match status["headRef"].as_str() {
        Some(branch) => format!("On branch {branch}"),
        None => format!("Detached at {}", short_id(&status["headOid"])),
    }];
    for entry in items(&status["entries"]) {
        let state = match (text_of(&entry["index"]), text_of(&entry["worktree"])) {
            ("?", _) => "untracked".into(),
            ("U", _) | (_, "U") | ("A", "A") | ("D", "D") => "in conflict".into(),
            (" ", unstaged) => format!("{}, not staged", verb(unstaged)),
            (staged, " ") => format!("{}, staged", verb(staged)),
            (staged, unstaged) => format!("{}, staged, then {}", verb(staged), verb(unstaged)),
        };
        lines.push(format!("{}: {state}", text_of(&entry["path"])));
    }
    lines.extend((lines.len() == 1).then(|| "[Nothing is uncommitted in this folder.]".into()));
    lines.extend(
        (status["truncated"] == true)
            .then(|| "[There are more. Ask for one path at a time.]".into()),
    );
    show(status, &lines, "");
}

fn verb(letter: &str) -> &'static str {
    match letter {
        "A" => "added",
        "D" => "deleted",
        _ => "modified",
    }
}

pub fn diff(diff: &mut Value) {
    let lines = patch(diff);
    show(diff, &lines, "[No differences in this folder.]");
}

pub fn log(history: &mut Value) {
    let mut lines: Vec<_> = items(&history["commits"])
        .flat_map(|one| commit(one, MAX_LOG_BODY_BYTES, MAX_LOG_FILES))
        .collect();
    lines.extend(
        (history["truncated"] == true)
            .then(|| "[There are older commits. Raise limit, or set until.]".into()),
    );
    show(history, &lines, "[No commits.]");
}

pub fn shown_commit(shown: &mut Value) {
    let lines = [
        commit(&shown["commit"], usize::MAX, usize::MAX),
        patch(shown),
    ]
    .concat();
    show(shown, &lines, "");
}

pub fn blame(blame: &mut Value) {
    let mut lines = Vec::new();
    let mut next = 1;
    for hunk in items(&blame["hunks"]) {
        let first = number_of(&hunk["startLine"]);
        lines.push(heading(&hunk["commit"]));
        lines.extend(numbered(first, items(&hunk["lines"]).map(text_of)));
        next = first + items(&hunk["lines"]).count();
    }
    lines.extend((blame["truncated"] == true).then(|| {
        format!(
            "[The file has {} lines. Go on with startLine {next}.]",
            blame["lineCount"]
        )
    }));
    show(blame, &lines, "");
}

fn patch(holder: &Value) -> Vec<String> {
    let patch = holder["patch"].as_str().filter(|patch| !patch.is_empty());
    let notice = (holder["truncated"] == true).then_some(PATCH_GOES_ON);
    patch.into_iter().chain(notice).map(Into::into).collect()
}

fn commit(commit: &Value, max_body_bytes: usize, max_files: usize) -> Vec<String> {
    let mut body = text_of(&commit["body"]).to_owned();
    if text::truncate(&mut body, max_body_bytes) {
        body += "… [git_show has the rest.]";
    }
    let mut files: Vec<_> = items(&commit["files"])
        .take(max_files)
        .map(|file| format!("{} {}", text_of(&file["status"]), text_of(&file["path"])))
        .collect();
    let more = number_of(&commit["fileCount"]) - files.len();
    files.extend((more > 0).then(|| format!("{more} not shown")));

    let mut lines = vec![heading(commit)];
    lines.extend(
        body.lines()
            .filter(|line| !line.is_empty())
            .map(|line| format!("  {line}")),
    );
    lines.extend((!files.is_empty()).then(|| format!("  [{}]", files.join(", "))));
    lines
}

/// In the owner's time.
fn heading(commit: &Value) -> String {
    let time = text_of(&commit["committedAt"])
        .parse::<Timestamp>()
        .unwrap_or_default();
    let time = time.to_zoned_datetime(TimeZone::system());
    format!(
        "{} {} {}: {}",
        short_id(&commit["oid"]),
        time.strftime("%Y-%m-%d %H:%M"),
        text_of(&commit["author"]),
        text_of(&commit["subject"])
    )
}

fn short_id(id: &Value) -> &str {
    text::first_bytes(text_of(id), ID_DIGITS)
}
