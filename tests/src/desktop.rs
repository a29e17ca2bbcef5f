//! A private D-Bus session, with a service on it that takes notifications as a desktop does.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use futures_util::TryStreamExt;
use zbus::{MessageStream, OwnedVariant, connection::Builder};

/// The application, the id to replace, the icon, the summary, the body, actions, hints and expiry.
type Arguments = (
    String,
    u32,
    String,
    String,
    String,
    Vec<String>,
    HashMap<String, OwnedVariant>,
    i32,
);

pub struct Desktop {
    /// For `DBUS_SESSION_BUS_ADDRESS`.
    pub address: String,
    bus: Child,
    shown: mpsc::Receiver<(String, String)>,
}

impl Desktop {
    pub fn start(folder: &Path) -> Self {
        let address = format!("unix:path={}/bus", folder.display());
        let config = folder.join("bus.conf");
        let rules = r#"<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>"#;
        let text = format!(
            r#"<busconfig><type>session</type><listen>{address}</listen><policy context="default">{rules}</policy></busconfig>"#
        );
        std::fs::write(&config, text).expect("write the bus's configuration");
        let mut bus = Command::new("dbus-daemon")
            .args(["--nofork", "--print-address", "--config-file"])
            .arg(config)
            .stdout(Stdio::piped())
            .spawn()
            .expect("dbus-daemon is installed");
        let mut printed = BufReader::new(bus.stdout.take().expect("its output"));
        printed.read_line(&mut String::new()).expect("it listens");

        let (ready, is_ready) = mpsc::channel();
        let (show, shown) = mpsc::channel();
        let own = address.clone();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime
                .expect("a runtime")
                .block_on(serve(&own, ready, show))
                .ok();
        });
        is_ready.recv().expect("the service has its name");
        Self {
            address,
            bus,
            shown,
        }
    }

    /// Its summary and its body.
    pub fn next(&self) -> (String, String) {
        self.shown
            .recv_timeout(Duration::from_secs(300))
            .expect("a notification")
    }
}

async fn serve(
    address: &str,
    ready: mpsc::Sender<()>,
    show: mpsc::Sender<(String, String)>,
) -> zbus::Result<()> {
    let connection = Builder::address(address).build().await?;
    let mut messages = MessageStream::from(&connection);
    let bus = Some("org.freedesktop.DBus");
    let name = ("org.freedesktop.Notifications", 0_u32);
    connection
        .call_method(bus, "/org/freedesktop/DBus", bus, "RequestName", &name)
        .await?;
    ready.send(()).ok();
    while let Some(message) = messages.try_next().await? {
        let header = message.header();
        match header.member().map(|member| member.as_str()) {
            Some("GetCapabilities") => {
                connection
                    .reply(&header, &vec!["body", "body-markup"])
                    .await?
            }
            Some("Notify") => {
                let (.., summary, body, _, _, _): Arguments = message.body().deserialize()?;
                show.send((summary, body)).ok();
                connection.reply(&header, &1_u32).await?;
            }
            _ => {}
        }
    }
    Ok(())
}

impl Drop for Desktop {
    fn drop(&mut self) {
        self.bus.kill().ok();
        self.bus.wait().ok();
    }
}
