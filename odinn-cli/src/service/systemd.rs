//! A systemd user unit.

use std::path::{Path, PathBuf};

use super::Order;
use crate::failure::{Failure, Result};

const TEMPLATE: &str = include_str!("../../../packaging/odinn.service");

pub fn place(home: &Path, stem: &str) -> (String, PathBuf) {
    let config = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let name = format!("{stem}.service");
    let file = config
        .unwrap_or_else(|| home.join(".config"))
        .join("systemd/user")
        .join(&name);
    (name, file)
}

pub fn unit(words: &[String]) -> Result<String> {
    if words[0].contains(['"', '\'', '\\']) {
        let cause = format_args!(
            "systemd runs no program whose path has a quote or a backslash: {}",
            words[0]
        );
        return Err(Failure::new(cause, "Install Odinn in another folder."));
    }
    let escaped: Vec<_> = words
        .iter()
        .map(|word| {
            word.replace('\\', r"\\")
                .replace('"', r#"\""#)
                .replace('%', "%%")
        })
        .collect();
    // The colon keeps `$` from naming a variable.
    Ok(TEMPLATE.replace("@COMMAND@", &format!("\":{}\"", escaped.join("\" \""))))
}

/// What [`unit`] was given. Its escapes are those of JSON, but for `%`.
pub fn words(definition: &str) -> Option<Vec<String>> {
    let line = definition
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=\":"))?
        .replace("%%", "%");
    serde_json::Deserializer::from_str(&format!("\"{line}"))
        .into_iter()
        .collect::<serde_json::Result<_>>()
        .ok()
}

fn systemctl(words: &[&str]) -> Result<String> {
    super::run("systemctl", &[&["--user"], words].concat())
}

pub fn order(name: &str, order: Order) -> Result {
    match order {
        Order::Enable => systemctl(&["daemon-reload"]).and_then(|_| systemctl(&["enable", name])),
        Order::Disable => systemctl(&["disable", "--now", name]),
        Order::Start => {
            // Otherwise, starts that were asked for count towards the limit on crashes.
            systemctl(&["reset-failed", name]).ok();
            systemctl(&["start", name])
        }
        Order::Stop => systemctl(&["stop", name]),
        Order::Forget => systemctl(&["daemon-reload"]),
    }
    .map(drop)
}

pub fn condition(name: &str) -> Result<(bool, bool)> {
    let shown = systemctl(&["show", "--property=UnitFileState,ActiveState", name])?;
    Ok(["UnitFileState=enabled", "ActiveState=active"]
        .map(|fact| shown.lines().any(|line| line == fact))
        .into())
}
