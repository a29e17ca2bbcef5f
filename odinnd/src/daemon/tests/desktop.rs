//! The desktop's logic, with scripts standing in for the programs of macOS.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use odinn_core::{error::Result, net::Outbound};
use odinn_domains::outside::{
    World,
    desktop::{Desktop, Programs},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Daemon, NOW};

const PNG: &str = r"\211PNG\r\n\032\n\0\0\0\rIHDR";

/// A second display of 1024 by 512 points to the right of the main one, captured at 4096 by 2048.
fn stand_ins(folder: &Path) -> impl Fn() -> World + use<> {
    let script = |name: &str, body: String| -> PathBuf {
        let path = folder.join(name);
        fs::write(
            &path,
            format!(
                "#!/bin/sh\nPATH=/usr/bin:/bin; cd '{}'\n{body}\n",
                folder.display()
            ),
        )
        .unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    };
    let screens =
        r#"[{"x":0,"y":0,"width":1440,"height":900},{"x":1440,"y":288,"width":1024,"height":512}]"#;
    let programs = [
        script(
            "screencapture",
            format!(r#"[ "$5" = 2 ] && printf '{PNG}\0\0\020\0\0\0\010\0' > "$6""#),
        ),
        script(
            "sips",
            format!(
                r#"[ "$2" = 2048 ] && printf '{PNG}\0\0\010\0\0\0\004\0planted-pixels' > "$3""#
            ),
        ),
        script(
            "osascript",
            format!(
                r#"order=$(cat); [ "$order" = {{}} ] || {{ printf '%s\n' "$order" >> sent; [ ! -e fault ] || . ./fault; }}; echo '{screens}'"#
            ),
        ),
    ];
    move || {
        let [screencapture, sips, osascript] = programs.clone();
        World::new(
            Outbound::system(),
            Desktop::new(Some(Programs {
                screencapture,
                sips,
                osascript,
                patience: Duration::from_secs(3),
            })),
            super::opener(),
        )
    }
}

async fn with_desktop(folder: &Path) -> Daemon {
    let policy = json!({
        "capabilityRegistryVersion": 1,
        "allowedCapabilities": ["computer.read", "computer.mutate"],
    });
    let config = json!({
        "policy": policy,
        "integrations": {"computer": {"enabled": true, "displayId": "display-2"}},
    });
    Daemon::in_world(NOW, config, stand_ins(folder)).await
}

impl Daemon {
    async fn frame(&self) -> Value {
        self.run("computer.screen", json!({})).await.unwrap()["frameId"].take()
    }

    /// The job's id and its approval's, or why it failed before it asked.
    async fn propose(
        &self,
        frame: &Value,
        mut action: Value,
    ) -> std::result::Result<(String, String), String> {
        action["frameId"] = frame.clone();
        let jobs = &self.services.jobs;
        let id = jobs
            .submit(self.request("computer.act", action), None)
            .await
            .unwrap()
            .job
            .id;
        let job = jobs
            .wait_until(&id, |status| {
                status == odinn_engine::jobs::JobStatus::AwaitingApproval
            })
            .await
            .unwrap();
        let waiting = self
            .services
            .executor
            .pending_approvals()
            .await
            .unwrap()
            .into_iter()
            .find(|approval| approval.run_id == id);
        waiting
            .map(|approval| (id, approval.id))
            .ok_or(job.error.unwrap_or_default())
    }

    async fn approve(&self, (_, approval): (String, String)) -> Result<Value> {
        self.services
            .jobs
            .approve(approval, "test")
            .await
            .map(|result| result.output)
    }

    async fn resolve_recovery(&self, reason: &str) {
        let status = self
            .run("computer.recovery.status", json!({}))
            .await
            .unwrap();
        assert_eq!(status["reason"], reason);
        let frame = self.frame().await;
        assert!(
            self.propose(&frame, json!({"action": "key", "key": "a"}))
                .await
                .unwrap_err()
                .contains("is unknown")
        );
        self.run(
            "computer.recovery.resolve",
            json!({"recoveryId": status["recoveryId"], "outcome": "confirmed-applied"}),
        )
        .await
        .unwrap();
        assert!(
            self.propose(&frame, json!({"action": "key", "key": "a"}))
                .await
                .unwrap_err()
                .contains("not the latest")
        );
    }
}

#[tokio::test]
async fn an_action_is_bound_to_its_frame_and_its_target() {
    let folder = TempDir::new().unwrap();
    let daemon = with_desktop(folder.path()).await;
    let mut frame = daemon.frame().await;
    daemon
        .fails(
            "computer.act",
            json!({"frameId": frame, "action": "key", "key": "a"}),
            "only as a job",
        )
        .await;
    for bad in [
        json!({"action": "click", "x": 2048, "y": 0}),
        json!({"action": "move", "x": 1, "y": 1, "text": "planted-stray"}),
        json!({"action": "scroll"}),
        json!({"action": "key", "key": "Hyper+planted-key"}),
        json!({"action": "wait", "durationMs": 10}),
        json!({"action": "planted-action"}),
    ] {
        assert!(daemon.propose(&frame, bad).await.is_err());
    }
    for (action, sent) in [
        (
            json!({"action": "click", "x": 100, "y": 50, "button": "right"}),
            json!({"at": [1490.0, 125.0], "button": 1, "mouse": [5, 3, 4]}),
        ),
        (
            json!({"action": "type", "text": "planted-text\"');", "sensitive": true}),
            json!({"text": "planted-text\"');", "using": []}),
        ),
        (
            json!({"action": "key", "key": "Command+Shift+F5"}),
            json!({"code": 96, "using": ["command down", "shift down"]}),
        ),
        (
            json!({"action": "scroll", "deltaY": 30}),
            json!({"wheel": [-30, 0]}),
        ),
    ] {
        let first = daemon.propose(&frame, action.clone()).await.unwrap();
        let second = daemon.propose(&frame, action).await.unwrap();
        frame = daemon.approve(first).await.unwrap()["afterFrame"]["frameId"].take();
        assert!(
            daemon
                .approve(second)
                .await
                .unwrap_err()
                .message
                .contains("not the latest")
        );
        assert_eq!(
            fs::read_to_string(folder.path().join("sent")).unwrap(),
            format!("{sent}\n")
        );
        fs::remove_file(folder.path().join("sent")).unwrap();
    }
    let waiting = daemon
        .propose(&frame, json!({"action": "wait", "durationMs": 50}))
        .await
        .unwrap();
    let config = daemon.services.state.config();
    fs::write(
        &config,
        fs::read_to_string(&config)
            .unwrap()
            .replace("display-2", "main"),
    )
    .unwrap();
    assert!(
        daemon
            .approve(waiting)
            .await
            .unwrap_err()
            .message
            .contains("target has changed")
    );
    daemon
        .assert_stores_none_of(&["planted-", "iVBORw0K"])
        .await;
}

#[tokio::test]
async fn an_unknown_outcome_stops_all_actions_until_it_is_resolved() {
    let folder = TempDir::new().unwrap();
    let mut daemon = with_desktop(folder.path()).await;
    let fault = folder.path().join("fault");
    let sent = folder.path().join("sent");
    for (script, reason) in [
        ("exit 1", "provider-uncertain"),
        ("exec sleep 9", "timeout"),
        ("exec sleep 9", "cancelled-after-dispatch"),
        ("exec sleep 9", "transport-lost"),
    ] {
        fs::write(&fault, script).unwrap();
        let (job, approval) = daemon
            .propose(
                &daemon.frame().await,
                json!({"action": "key", "key": "Enter"}),
            )
            .await
            .unwrap();
        let jobs = daemon.services.jobs.clone();
        let acting = tokio::spawn(async move { jobs.approve(approval, "test").await });
        while fs::remove_file(&sent).is_err() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        if reason == "cancelled-after-dispatch" {
            daemon.services.jobs.cancel(job).await.unwrap();
        }
        if reason != "transport-lost" {
            assert_eq!(
                acting.await.unwrap().unwrap().output["status"],
                "needs-review"
            );
        }
        daemon = daemon.restart(false).await;
        daemon.resolve_recovery(reason).await;
    }
}
