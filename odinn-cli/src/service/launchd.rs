//! A launchd agent.

use std::{
    io,
    path::{Path, PathBuf},
};

use plist::{Dictionary, Value};

use super::{Order, Service};
use crate::failure::Result;

const TEMPLATE: &[u8] = include_bytes!("../../../packaging/odinn.plist");

pub fn place(home: &Path, stem: &str) -> (String, PathBuf) {
    (
        format!("local.{stem}"),
        home.join(format!("Library/LaunchAgents/local.{stem}.plist")),
    )
}

pub fn agent(label: &str, words: Vec<String>) -> Result<String> {
    let mut agent: Dictionary = plist::from_bytes(TEMPLATE).map_err(io::Error::other)?;
    agent.insert("Label".into(), label.into());
    agent.insert(
        "ProgramArguments".into(),
        Value::Array(words.into_iter().map(Value::from).collect()),
    );
    let mut xml = Vec::new();
    plist::to_writer_xml(&mut xml, &agent).map_err(io::Error::other)?;
    Ok(format!("{}\n", String::from_utf8_lossy(&xml)))
}

pub fn words(definition: &str) -> Option<Vec<String>> {
    let agent: Dictionary = plist::from_bytes(definition.as_bytes()).ok()?;
    agent
        .get("ProgramArguments")?
        .as_array()?
        .iter()
        .map(|word| word.as_string().map(Into::into))
        .collect()
}

fn launchctl(words: &[&str]) -> Result<String> {
    super::run("launchctl", words)
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

/// A stopped agent is unloaded, since launchd would otherwise start a killed one again. It is
/// loaded at the next login.
pub fn order(service: &Service, order: Order) -> Result {
    let target = format!("{}/{}", domain(), service.name);
    match (order, launchctl(&["print", &target]).is_ok()) {
        (Order::Enable, _) => launchctl(&["enable", &target]),
        (Order::Start, true) => launchctl(&["kickstart", &target]),
        (Order::Start, false) => {
            launchctl(&["bootstrap", &domain(), &service.file.to_string_lossy()])
        }
        (Order::Stop | Order::Disable, true) => launchctl(&["bootout", &target]),
        (Order::Stop | Order::Disable | Order::Forget, _) => return Ok(()),
    }
    .map(drop)
}

pub fn is_running(label: &str) -> bool {
    launchctl(&["print", &format!("{}/{label}", domain())])
        .is_ok_and(|shown| shown.contains("state = running"))
}
