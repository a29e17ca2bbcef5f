//! One try at giving one notice to one target, and the commit that records it.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
};
use odinn_domains::{
    channels::{
        board::ChannelState,
        config::{Address, ChannelConfigs},
        queue::ReplyTo,
    },
    notices::{
        Setback,
        config::{Target, TargetType},
        desktop, progress, webhook,
    },
};
use odinn_engine::runs::CommitRetries;
use odinn_proto::replies::{Notice, NoticeKind};
use serde_json::json;
use sqlx::SqliteConnection;

use crate::services::Services;

const ACTOR: &str = "notices";

pub struct Handover {
    pub services: Arc<Services>,
    pub name: String,
    pub target: Target,
    pub notice: Notice,
    /// If the target objects to the notice, that is passed over.
    pub is_last_try: bool,
}

impl Handover {
    /// Gives the setback, if there was one. Shutdown waits for it, or the notice would be sent
    /// twice.
    pub async fn make(self) -> Result<Option<Setback>> {
        let executor = self.services.executor.clone();
        let making = async move {
            let setback = self.send().await.err();
            Arc::new(self)
                .record(setback.as_ref())
                .await
                .map(|()| setback)
        };
        executor.detach(making).await
    }

    async fn send(&self) -> Result<(), Setback> {
        let Self {
            services,
            target,
            notice,
            ..
        } = self;
        match target.r#type {
            TargetType::Desktop => Ok(desktop::show(notice).await?),
            TargetType::Channel => Ok(self.check_channel()?),
            TargetType::Webhook => {
                let url = services.secrets.value(&target.url_env).ok_or_else(|| {
                    Error::invalid(format!(
                        "its address is missing, as {} is not set",
                        &*target.url_env
                    ))
                    .hint("Add the target again, with its --url.")
                })?;
                let format = target.format.unwrap_or_default();
                webhook::send(
                    &services.executor.outbound,
                    webhook::address(&url)?,
                    format,
                    notice,
                )
                .await
            }
        }
    }

    /// A channel has a queue of its own, which takes the notice in our commit.
    fn check_channel(&self) -> Result<()> {
        let settings = self.services.config.settings();
        let ChannelConfigs(channels) = settings.get();
        let address = self.target.chat.as_deref().and_then(Address::parse);
        let channel = address.and_then(|to| {
            channels.iter().find(|channel| {
                channel.name == to.channel && channel.enabled && channel.allows(to.chat)
            })
        });
        let channel = channel.ok_or_else(|| {
            Error::invalid("its chat is not on the allowlist of a channel that is enabled")
                .hint("See `odinn config channel list`.")
        })?;
        let health = self.services.channels.health(&channel.name);
        match health.state {
            ChannelState::Connected => Ok(()),
            _ => Err(health.error.unwrap_or_else(|| {
                Error::new(
                    Kind::Remote,
                    format!("the channel {} is not connected yet", channel.name),
                )
            })),
        }
    }

    /// A full disk must not have a notice sent again and again, so only the commit is repeated.
    async fn record(self: Arc<Self>, setback: Option<&Setback>) -> Result<()> {
        let Services { audit, stop, .. } = &*self.services;
        let failure = setback.map(|setback| setback.error.clone());
        let is_done = setback.is_none_or(|setback| setback.is_about_notice && self.is_last_try);
        let mut tries = CommitRetries::default();
        loop {
            let handover = self.clone();
            let failure = failure.clone();
            let recording = audit.transact(move |db| {
                Box::pin(async move { Ok(((), vec![handover.write(db, failure, is_done).await?])) })
            });
            match recording.await {
                Err(error) if tries.again(&error, stop).await => {}
                recorded => return recorded,
            }
        }
    }

    async fn write(
        &self,
        db: &mut SqliteConnection,
        failure: Option<Error>,
        is_done: bool,
    ) -> Result<Event> {
        let Self { name, notice, .. } = self;
        let redactor = self.services.secrets.redactor();
        let cause = failure.as_ref().map(|error| redactor.describe(error));
        progress::note_try(db, name, cause.as_deref()).await?;
        if is_done {
            progress::move_past(db, name, notice.seq).await?;
        }
        let mut data = json!({"target": name, "notice": notice.seq, "kind": notice.kind});
        if let Some(error) = failure {
            // The detail is the target's own words, which may quote the notice.
            let cause = redactor.redact(&error.message).into_owned();
            data["givenUp"] = is_done.into();
            return Ok(Event::standalone(EventType::NoticeFailed, ACTOR, &data).saying(cause));
        }
        if let Some(chat) = self.target.chat.clone().map(ReplyTo::chat) {
            match notice.kind {
                NoticeKind::Question => chat.queue_approval(db, &notice.subject).await?,
                _ => {
                    chat.queue_notice(db, &format!("{}\n{}", notice.title, notice.text))
                        .await?
                }
            }
        }
        Ok(Event::standalone(EventType::NoticeSent, ACTOR, &data))
    }
}
