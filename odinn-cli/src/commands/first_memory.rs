//! What onboarding asks about memory.

use odinn_proto::{ConfigChange, ConfigKey, Empty};
use serde_json::Value;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result, printable},
    output,
};

pub async fn interview(daemon: &Daemon) -> Result {
    let mut client = daemon.client().await?;
    let present = client
        .get_config(ConfigKey {
            key: Some("memory.learn".into()),
        })
        .await;
    let present: Option<String> = present.ok().and_then(|reply| output::read(&reply).ok());
    let learning = cliclack::select("Should Odinn learn lasting facts from what you type?")
        .item(
            "suggest",
            "Suggest them",
            "you accept each in the inbox; one short model call after a chat",
        )
        .item("auto", "Remember them", "the same, without asking")
        .item("off", "No", "it remembers only what you tell it to")
        .initial_value(present.as_deref().unwrap_or("suggest"))
        .interact()?;
    client
        .set_config(ConfigChange {
            key: "memory.learn".into(),
            value: learning.into(),
            confirm_impact: false,
        })
        .await?;

    let status: Value = output::read(&client.model_status(Empty {}).await?)?;
    if status["installed"] == false {
        let choice = cliclack::select("Download a model that finds memories by meaning?")
            .item(
                None,
                "Not now",
                "`odinn memory model install` does it later",
            )
            .item(Some(false), "English, 91 MB", "it runs on this machine")
            .item(
                Some(true),
                "50 languages, 480 MB",
                "it runs on this machine",
            )
            .interact()?;
        if let Some(multilingual) = choice
            && let Err(Failure::Error { cause, .. }) =
                super::memory::install(&mut client, None, multilingual).await
        {
            cliclack::log::warning(printable(&format!("No model was installed: {cause}")))?;
        }
    }
    Ok(())
}
