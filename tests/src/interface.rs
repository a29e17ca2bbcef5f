//! All that a checkout offers to programs, as one line for each thing.
//!
//! It is read from the reference pages, which other tests hold to the programs' own output, and
//! from the protocol's files.

use std::{collections::BTreeSet, fs, path::Path};

pub fn of(checkout: &Path) -> BTreeSet<String> {
    let read = |path: &Path| fs::read_to_string(checkout.join(path)).expect("a checkout of Odinn");
    let mut lines = commands(&read("docs/reference/commands.md".as_ref()));
    lines.extend(operations(
        "route",
        &read("docs/reference/routes.md".as_ref()),
    ));
    lines.extend(operations(
        "tool",
        &read("docs/reference/tools.md".as_ref()),
    ));
    for entry in fs::read_dir(checkout.join("proto")).expect("the protocol's folder") {
        let path = entry.expect("a file").path();
        if path
            .extension()
            .is_some_and(|extension| extension == "proto")
        {
            lines.extend(protocol(
                &fs::read_to_string(path).expect("a protocol file"),
            ));
        }
    }
    lines.into_iter().collect()
}

/// What stands between backticks.
fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split('`').skip(1).step_by(2)
}

fn commands(page: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut command = String::new();
    let preface = quoted(page.split("\n## ").next().unwrap_or_default());
    let common =
        Vec::from_iter(preface.filter(|word| word.starts_with("--") && !word.contains(' ')));
    for line in page.lines() {
        let words = quoted(line).next().unwrap_or_default().split([' ', ',']);
        if line.starts_with("## ") {
            let names = words.take_while(|word| word.starts_with(char::is_lowercase));
            command = format!("command {}", Vec::from_iter(names).join(" "));
            lines.push(command.clone());
            lines.extend(common.iter().map(|flag| format!("{command} {flag}")));
        } else if line.starts_with("- ") {
            let flags = words.filter(|word| word.starts_with('-'));
            lines.extend(flags.map(|flag| format!("{command} {flag}")));
        }
    }
    lines
}

fn operations(kind: &str, page: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut operation = String::new();
    for line in page.lines() {
        let first = quoted(line).next().unwrap_or_default();
        if line.starts_with("## ") {
            operation = format!("{kind} {first}");
            lines.push(operation.clone());
        } else if line.starts_with("| `") {
            lines.push(format!("{operation} takes {first}"));
        } else if line.starts_with("Reply:") || line.starts_with("Output:") {
            lines.extend(quoted(line).map(|field| format!("{operation} gives {field}")));
        }
    }
    lines
}

/// Each RPC with its types, and each field with its type and its number.
fn protocol(file: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut scope = "";
    for line in file.lines() {
        let code = line.split("//").next().unwrap_or_default().trim();
        if let Some(opening) = code.strip_suffix(" {") {
            scope = opening;
        } else if let Some(member) = code.strip_suffix(';').filter(|_| line.starts_with(' ')) {
            lines.push(format!("{scope}: {member}"));
        }
    }
    lines
}
