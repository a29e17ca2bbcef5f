//! One channel at work: it receives, makes jobs and delivers, until it is stopped.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use odinn_core::error::{Error, Result};
use odinn_domains::channels::{board::ChannelState, config::ChannelConfig};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    inbound, outbound, questions,
    service::{Account, Arrival, Service, ServiceError},
};
use crate::services::Services;

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);

const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// However busy the daemon is, a channel looks for work no more often than this.
const PACE: Duration = Duration::from_millis(25);

pub struct Channel {
    services: Arc<Services>,
    config: ChannelConfig,
    stop: CancellationToken,
    arrived: Arc<Notify>,
    /// The chats that the service has asked to be left alone, and until when.
    holds: Mutex<Vec<(i64, Instant)>>,
}

impl Channel {
    pub fn new(services: Arc<Services>, config: ChannelConfig, stop: CancellationToken) -> Self {
        Self {
            services,
            config,
            stop,
            arrived: Arc::default(),
            holds: Mutex::default(),
        }
    }

    pub async fn run<S: Service>(self) -> Option<()> {
        let connect = || {
            S::connect(Account {
                config: self.config.clone(),
                outbound: self.services.world.outbound().clone(),
                secrets: self.services.secrets.clone(),
            })
        };
        let service = self
            .stop
            .run_until_cancelled(self.persist(connect))
            .await??;
        self.services
            .channels
            .note_privacy_mode(&self.config.name, service.has_privacy_mode());
        self.note_connected();
        let receiving = self.receive(&service);
        let starting = self.start_jobs();
        tokio::join!(
            self.stop.run_until_cancelled(receiving),
            self.stop.run_until_cancelled(starting),
            self.deliver(&service)
        )
        .2
    }

    /// Tries until it works, and keeps the channel's state true meanwhile. `None` if it never will.
    async fn persist<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Option<T> {
        let mut wait = FIRST_BACK_OFF;
        loop {
            let (error, asked) = match attempt().await {
                Ok(done) => {
                    if wait > FIRST_BACK_OFF {
                        self.note_connected();
                    }
                    return Some(done);
                }
                Err(ServiceError::Passing(error, asked)) => (error, asked),
                Err(ServiceError::Refused(error)) => (error, None),
                Err(ServiceError::Moved(_)) => (
                    Error::invalid("the service says that a chat has moved"),
                    None,
                ),
                Err(ServiceError::Credential(error)) => {
                    self.complain(ChannelState::Failed, error);
                    self.stop.cancel();
                    return None;
                }
            };
            self.complain(ChannelState::Degraded, error);
            self.stop
                .run_until_cancelled(tokio::time::sleep(
                    asked.map_or(wait, |seconds| Duration::from_secs(seconds.into())),
                ))
                .await?;
            wait = (wait * 2).min(LONGEST_BACK_OFF);
        }
    }

    fn note_connected(&self) {
        self.services
            .channels
            .note(&self.config.name, ChannelState::Connected, None);
    }

    fn complain(&self, state: ChannelState, error: Error) {
        tracing::warn!("the channel {}: {error}", self.config.name);
        self.services
            .channels
            .note(&self.config.name, state, Some(error));
    }

    async fn receive(&self, service: &impl Service) -> Option<()> {
        loop {
            let arrivals = self.persist(|| service.receive()).await?;
            self.note_connected();
            for arrival in arrivals {
                self.services.channels.heard(&self.config.name);
                self.persist(|| async {
                    self.take(service, &arrival)
                        .await
                        .map_err(|error| ServiceError::Passing(error, None))
                })
                .await?;
                self.arrived.notify_waiters();
            }
        }
    }

    async fn take<S: Service>(&self, service: &S, arrival: &Arrival) -> Result<()> {
        match arrival {
            Arrival::Message(message) => {
                if inbound::deny_with_reason(&self.services, &self.config, S::TYPE, message).await?
                {
                    return Ok(());
                }
                inbound::accept(&self.services.executor, &self.config, service, message).await
            }
            &Arrival::Moved { old_chat, new_chat } if self.config.allows(old_chat) => {
                outbound::note_move(
                    &self.services.executor,
                    self.config.name.clone(),
                    old_chat,
                    new_chat,
                )
                .await
            }
            Arrival::Moved { .. } => Ok(()),
            Arrival::Press(press) => {
                let told = inbound::answer(
                    &self.services,
                    &self.config,
                    S::TYPE,
                    press,
                    self.arrived.clone(),
                )
                .await?;
                // The answer stands whether or not its presser hears so.
                service.acknowledge(press, told).await.ok();
                Ok(())
            }
        }
    }

    /// Does `work` now, and again after each commit and each arrival.
    async fn whenever_there_is_news<F: Future<Output = Option<()>>>(
        &self,
        work: impl Fn() -> F,
    ) -> Option<()> {
        let mut commits = self.services.audit.commits();
        loop {
            let arrived = self.arrived.notified();
            work().await?;
            let news = async {
                tokio::time::sleep(PACE).await;
                tokio::select! {
                    () = arrived => {}
                    _ = commits.changed() => {}
                }
            };
            self.stop.run_until_cancelled(news).await?;
        }
    }

    async fn start_jobs(&self) -> Option<()> {
        let start = || async {
            loop {
                match inbound::start_jobs(&self.services, &self.config).await {
                    Ok(false) => return Some(()),
                    Ok(true) => self.arrived.notify_waiters(),
                    Err(error) => {
                        self.complain(ChannelState::Degraded, error);
                        tokio::time::sleep(LONGEST_BACK_OFF).await;
                    }
                }
            }
        };
        self.whenever_there_is_news(start).await
    }

    async fn deliver(&self, service: &impl Service) -> Option<()> {
        let send_all = || async {
            while !self.stop.is_cancelled() && self.persist(|| self.send_one(service)).await? {}
            Some(())
        };
        self.whenever_there_is_news(send_all).await
    }

    /// False if there is nothing to send.
    async fn send_one(&self, service: &impl Service) -> Result<bool, ServiceError> {
        let executor = &self.services.executor;
        let name = &self.config.name;
        let ours = |error| ServiceError::Passing(error, None);
        let Some(outgoing) = outbound::next(executor, name, &self.held_chats())
            .await
            .map_err(ours)?
        else {
            return questions::close_one(executor, name, service).await;
        };
        let chat = outgoing.chat().unwrap_or_default();
        match outgoing.send_part(executor, &self.config, service).await {
            Err(ServiceError::Refused(error)) => {
                tracing::warn!("the channel {name} could not deliver a message: {error}")
            }
            Err(ServiceError::Moved(new_chat)) => {
                outbound::note_move(executor, name.clone(), chat, new_chat)
                    .await
                    .map_err(ours)?;
                self.hold(chat, FIRST_BACK_OFF);
            }
            Err(ServiceError::Passing(_, Some(seconds))) => {
                self.hold(chat, Duration::from_secs(seconds.into()))
            }
            sent => sent?,
        }
        Ok(true)
    }

    fn hold(&self, chat: i64, pause: Duration) {
        let until = Instant::now() + pause;
        let arrived = self.arrived.clone();
        self.holds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((chat, until));
        tokio::spawn(async move {
            tokio::time::sleep_until(until).await;
            arrived.notify_waiters();
        });
    }

    fn held_chats(&self) -> Vec<i64> {
        let mut holds = self.holds.lock().unwrap_or_else(PoisonError::into_inner);
        holds.retain(|&(_, until)| until > Instant::now());
        holds.iter().map(|&(chat, _)| chat).collect()
    }
}
