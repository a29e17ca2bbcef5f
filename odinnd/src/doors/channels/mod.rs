//! Messaging services as a door: each allowed message is one `agent.run` job, and its answer goes
//! back.

mod inbound;
mod outbound;
mod questions;
mod running;
mod service;
mod telegram;

use std::{collections::HashMap, sync::Arc};

use futures_util::future::BoxFuture;
use odinn_domains::channels::config::{ChannelConfig, ChannelConfigs};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{running::Channel, service::Service};
use crate::services::Services;

/// Every service that Odinn can talk through.
const KINDS: &[ChannelKind] = &[ChannelKind::of::<telegram::Telegram>()];

struct ChannelKind {
    name: &'static str,
    run: fn(Channel) -> BoxFuture<'static, Option<()>>,
}

impl ChannelKind {
    const fn of<S: Service>() -> Self {
        Self {
            name: S::TYPE,
            run: |channel| Box::pin(channel.run::<S>()),
        }
    }
}

/// What a channel's `type` may be.
pub fn types() -> Vec<&'static str> {
    KINDS.iter().map(|kind| kind.name).collect()
}

/// The background task that keeps each enabled channel running, as the configuration has it.
pub async fn supervise(services: Arc<Services>) {
    let mut changes = services.config.changes();
    let mut running = HashMap::<String, Running>::new();
    loop {
        let settings = services.config.settings();
        let wanted: Vec<_> = settings
            .get::<ChannelConfigs>()
            .0
            .iter()
            .filter(|config| config.enabled)
            .collect();
        let is_over = |one: &Running| {
            services.stop.is_cancelled() || !wanted.contains(&&one.config) || one.tasks.is_empty()
        };
        for (_, one) in Vec::from_iter(running.extract_if(|_, one| is_over(one))) {
            // A message that is on its way is seen through, or it would be sent twice.
            one.stop.cancel();
            one.tasks.wait().await;
        }
        if services.stop.is_cancelled() {
            return;
        }
        for config in wanted {
            running
                .entry(config.name.clone())
                .or_insert_with(|| Running::start(&services, config));
        }
        services.stop.run_until_cancelled(changes.changed()).await;
    }
}

struct Running {
    config: ChannelConfig,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Running {
    fn start(services: &Arc<Services>, config: &ChannelConfig) -> Self {
        let stop = services.stop.child_token();
        let tasks = TaskTracker::new();
        services.channels.restart(&config.name);
        let channel = Channel::new(services.clone(), config.clone(), stop.clone());
        let kind = KINDS
            .iter()
            .find(|kind| kind.name == config.r#type)
            .expect("the configuration holds only these types");
        tasks.spawn((kind.run)(channel));
        tasks.close();
        Self {
            config: config.clone(),
            stop,
            tasks,
        }
    }
}
