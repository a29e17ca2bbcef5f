//! A notice on this machine's screen: by D-Bus on Linux, and by `osascript` on a Mac.

use std::{collections::HashMap, time::Duration};

use odinn_core::error::{Error, Kind, Result};
use odinn_proto::replies::{Notice, NoticeKind};
use tokio::process::Command;
use zbus::Connection;

use super::cut_to_fit;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_CHARS: usize = 1000;

const SERVICE: &str = "org.freedesktop.Notifications";
const OBJECT: &str = "/org/freedesktop/Notifications";
const UNTIL_DISMISSED: i32 = 0;
const AS_THE_DESKTOP_LIKES: i32 = -1;

/// The texts are its arguments, and so never part of it.
const MAC_SCRIPT: &str = "on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run";

pub async fn show(notice: &Notice) -> Result<()> {
    // Neither D-Bus nor a program's arguments can hold a NUL.
    let title = notice.title.replace('\0', " ");
    let text = cut_to_fit(&notice.text, MAX_CHARS, |text| text.chars().count()).replace('\0', " ");
    let showing = async {
        if cfg!(target_os = "macos") {
            show_on_mac(&title, &text).await
        } else {
            let shown = show_by_bus(&title, &text, notice.kind).await;
            shown.map_err(|error| error.to_string())
        }
    };
    let shown = tokio::time::timeout(DEADLINE, showing).await;
    let shown = shown.unwrap_or_else(|_| Err(format!("it did not answer within {DEADLINE:?}")));
    shown.map_err(|cause| {
        Error::new(Kind::Remote, "the desktop shows no notices").about(cause).hint(
            "The daemon must run in your desktop's session. Run `odinn stop`, and start it from there.",
        )
    })
}

async fn show_by_bus(title: &str, text: &str, kind: NoticeKind) -> zbus::Result<()> {
    let bus = Connection::session().await?;
    let abilities = bus.call_method(Some(SERVICE), OBJECT, Some(SERVICE), "GetCapabilities", &());
    let abilities: Vec<String> = abilities.await?.body().deserialize()?;
    let body = match abilities.iter().any(|ability| ability == "body-markup") {
        true => super::without_markup(text),
        false => text.into(),
    };
    let expiry = match kind {
        NoticeKind::Reminder | NoticeKind::Question => UNTIL_DISMISSED,
        _ => AS_THE_DESKTOP_LIKES,
    };
    let replaces_id = 0_u32;
    let icon = "";
    let actions = Vec::<&str>::new();
    let hints = HashMap::<&str, zbus::Variant<'_>>::new();
    let arguments = (
        "Odinn",
        replaces_id,
        icon,
        title,
        body,
        actions,
        hints,
        expiry,
    );
    bus.call_method(Some(SERVICE), OBJECT, Some(SERVICE), "Notify", &arguments)
        .await
        .map(drop)
}

async fn show_on_mac(title: &str, text: &str) -> Result<(), String> {
    let mut command = Command::new("/usr/bin/osascript");
    command
        .args(["-e", MAC_SCRIPT, "--", title, text])
        .kill_on_drop(true);
    let output = command.output().await.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
    }
}
