//! Seeing and driving a Mac's desktop. An action is bound to the frame that was last seen, and one
//! whose outcome is unknown stops all others until the operator has looked.

mod action;
mod mac;

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_core::{
    audit::Intent,
    clock::Time,
    error::{Error, Kind, Result},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{FromRow, SqliteConnection, SqlitePool};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::{action::Act, mac::Programs};
use self::{action::Action, mac::Bounds};
pub use super::config::Target;
use crate::records::new_id;

pub struct Desktop {
    /// `None` on any other system.
    programs: Option<Programs>,
    /// Held from the start of an action until its outcome is durable.
    latest: Arc<Mutex<Option<Seen>>>,
}

/// What is kept of a frame. Its pixels are not.
struct Seen {
    id: String,
    target: Target,
    size: (u32, u32),
    display: Bounds,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    frame_id: String,
    target: Target,
    captured_at: Time,
    width: u32,
    height: u32,
    mime_type: &'static str,
    image_base64: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acted {
    action: String,
    before_frame_id: String,
    #[serde(flatten)]
    outcome: ActionOutcome,
}

#[derive(Serialize, JsonSchema)]
#[serde(
    tag = "status",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
enum ActionOutcome {
    Completed {
        after_frame: Frame,
    },
    NeedsReview {
        recovery_id: String,
        reason: &'static str,
    },
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
struct Marker {
    recovery_id: String,
    frame_id: String,
    action: String,
    reason: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Recovery {
    pub unresolved: bool,
    #[serde(flatten)]
    marker: Option<Marker>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Resolution {
    recovery_id: String,
    outcome: Finding,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Finding {
    ConfirmedApplied,
    ConfirmedNotApplied,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    status: &'static str,
    #[serde(flatten)]
    resolution: Resolution,
}

impl Desktop {
    pub fn new(programs: Option<Programs>) -> Self {
        Self {
            programs,
            latest: Arc::default(),
        }
    }

    pub fn system() -> Self {
        Self::new(cfg!(target_os = "macos").then(Programs::of_macos))
    }

    pub(super) fn programs(&self) -> Result<&Programs> {
        let unavailable = |code| {
            Error::invalid(format!("the desktop is unavailable: {code}"))
                .coded(code)
                .hint("It needs macOS. Run `odinn config computer disable`.")
        };
        let programs = self
            .programs
            .as_ref()
            .ok_or_else(|| unavailable("platform-unsupported"))?;
        if programs.are_there() {
            Ok(programs)
        } else {
            Err(unavailable("system-tools-unavailable"))
        }
    }

    pub async fn screen(&self, target: Target) -> Result<Frame> {
        self.capture(&mut *self.latest.lock().await, target).await
    }

    async fn capture(&self, latest: &mut Option<Seen>, target: Target) -> Result<Frame> {
        let mac::Capture { png, size, display } = self
            .programs()?
            .capture(target.display().unwrap_or(1))
            .await?;
        let frame_id = latest
            .insert(Seen {
                id: new_id("frame"),
                target: target.clone(),
                size,
                display,
            })
            .id
            .clone();
        Ok(Frame {
            frame_id,
            target,
            captured_at: Time::now(),
            width: size.0,
            height: size.1,
            mime_type: "image/png",
            image_base64: STANDARD.encode(png),
        })
    }

    /// What the operator is asked, if it could be done now.
    pub async fn foresee(
        &self,
        readers: &SqlitePool,
        target: &Target,
        act: &Act,
    ) -> Result<String> {
        Ok(self
            .plan(readers, &*self.latest.lock().await, target, act)
            .await?
            .0
            .summary())
    }

    async fn plan(
        &self,
        readers: &SqlitePool,
        latest: &Option<Seen>,
        target: &Target,
        act: &Act,
    ) -> Result<(Action, Value)> {
        let action = self.programs().and_then(|_| act.action())?;
        if marker(readers).await?.is_some() {
            let hint = "Look at the screen, then run the tools computer.recovery.status and \
                        computer.recovery.resolve.";
            return Err(Error::conflict(
                "the outcome of an earlier action is unknown, so no other is sent",
            )
            .hint(hint));
        }
        let stale = || {
            Error::conflict("that frame is not the latest of this target")
                .hint("Capture the screen again.")
        };
        let seen = latest
            .as_ref()
            .filter(|seen| seen.id == act.frame_id && seen.target == *target)
            .ok_or_else(stale)?;
        action
            .events(seen.size, seen.display)
            .map(|events| (action, events))
    }

    pub async fn act(
        &self,
        readers: &SqlitePool,
        intent: &Intent,
        cancel: &CancellationToken,
        target: Target,
        act: Act,
    ) -> Result<Acted> {
        let mut latest = self.latest.clone().lock_owned().await;
        let (action, events) = self.plan(readers, &latest, &target, &act).await?;
        if cancel.is_cancelled() {
            return Err(Error::cancelled());
        }
        let recovery_id = new_id("recovery");
        // Its reason is the one that holds if the daemon dies now.
        let mark = sqlx::query(
            "INSERT INTO desktop_recovery (recovery_id, frame_id, action, reason)
         VALUES (?, ?, ?, 'transport-lost')",
        )
        .bind(recovery_id.clone())
        .bind(act.frame_id.clone())
        .bind(act.action.clone());
        intent
            .declare(|db| Box::pin(async { Ok(mark.execute(db).await?) }))
            .await?;

        *latest = None;
        let doing = async {
            match action {
                Action::Wait { duration_ms } => {
                    tokio::time::sleep(Duration::from_millis(duration_ms.get() as u64)).await
                }
                _ => drop(self.programs()?.send(&events).await?),
            }
            self.capture(&mut latest, target).await
        };
        let after = match cancel.run_until_cancelled(doing).await {
            Some(Ok(frame)) => Ok(frame),
            Some(Err(error)) if error.kind == Kind::Timeout => Err("timeout"),
            Some(Err(_)) => Err("provider-uncertain"),
            None => Err("cancelled-after-dispatch"),
        };
        let reason = after.as_ref().err().copied();
        intent.write_with_outcome(move |db| {
            let _held = &latest;
            let settle = sqlx::query(
                "DELETE FROM desktop_recovery WHERE ?1 IS NULL;
                 UPDATE desktop_recovery SET reason = ?1",
            )
            .bind(reason);
            Box::pin(async { Ok(settle.execute(db).await.map(drop)?) })
        });
        let outcome = after.map_or_else(
            |reason| ActionOutcome::NeedsReview {
                recovery_id,
                reason,
            },
            |after_frame| ActionOutcome::Completed { after_frame },
        );
        Ok(Acted {
            action: act.action,
            before_frame_id: act.frame_id,
            outcome,
        })
    }

    /// An action that is under way is waited for, since its marker is no fault.
    pub async fn recovery(&self, readers: &SqlitePool) -> Result<Recovery> {
        let _turn = self.latest.lock().await;
        marker(readers).await.map(|marker| Recovery {
            unresolved: marker.is_some(),
            marker,
        })
    }

    pub async fn forget_frame(&self) {
        *self.latest.lock().await = None;
    }
}

async fn marker(readers: &SqlitePool) -> Result<Option<Marker>> {
    Ok(sqlx::query_as("SELECT * FROM desktop_recovery")
        .fetch_optional(readers)
        .await?)
}

pub async fn resolve(db: &mut SqliteConnection, resolution: Resolution) -> Result<Resolved> {
    match sqlx::query("DELETE FROM desktop_recovery WHERE recovery_id = ?")
        .bind(&resolution.recovery_id)
        .execute(db)
        .await?
        .rows_affected()
    {
        0 => Err(Error::not_found("recovery", resolution.recovery_id)
            .hint("The tool computer.recovery.status gives its id.")),
        _ => Ok(Resolved {
            status: "resolved",
            resolution,
        }),
    }
}
