//! Notices on their way out: a courier for each target.

mod courier;
mod handover;

use std::sync::Arc;

use futures_util::future::join_all;
use odinn_core::{clock::Time, error::Result};
use odinn_domains::notices::{config::Targets, progress};
use odinn_engine::runs::RETRY;
use odinn_proto::replies::{Notice, NoticeKind};
use schemars::JsonSchema;
use serde::Serialize;

use self::{courier::Courier, handover::Handover};
use crate::services::Services;

#[derive(Serialize, JsonSchema)]
pub struct Tested {
    ok: bool,
    name: String,
}

/// The background task. Any change to the configuration has every target tried afresh.
pub async fn supervise(services: Arc<Services>) {
    let mut changes = services.config.changes();
    while !services.stop.is_cancelled() {
        let settings = services.config.settings();
        let targets = settings.get::<Targets>();
        let keeping = progress::keep_for(targets, &services.executor.readers, &services.audit);
        if keeping.await.is_err() {
            services
                .stop
                .run_until_cancelled(tokio::time::sleep(RETRY))
                .await;
            continue;
        }
        let stop = services.stop.child_token();
        let couriers = targets.0.iter().map(|(name, target)| {
            let courier = Courier {
                services: &services,
                name,
                target,
                stop: &stop,
            };
            courier.run()
        });
        let until_changed = async {
            stop.run_until_cancelled(changes.changed()).await;
            stop.cancel();
        };
        tokio::join!(join_all(couriers), until_changed);
    }
}

/// Sends one notice now, whatever the hour.
pub async fn test(services: &Arc<Services>, name: String) -> Result<Tested> {
    let handover = Handover {
        services: services.clone(),
        target: services
            .config
            .settings()
            .get::<Targets>()
            .get(&name)?
            .clone(),
        name: name.clone(),
        notice: Notice {
            seq: 0,
            at: Time::now(),
            kind: NoticeKind::Test,
            title: "Odinn".into(),
            text: format!("This is a test. Notices for {name} will arrive here."),
            subject: name.clone(),
            session_id: None,
            told: None,
            due_at: None,
        },
        is_last_try: false,
    };
    if let Some(setback) = handover.make().await? {
        return Err(setback.error.within(format_args!("the target {name}")));
    }
    // What has been held up need wait no longer.
    services.config.announce();
    Ok(Tested { ok: true, name })
}
