//! Taking one target through the notices, in order.

use std::{sync::Arc, time::Duration};

use odinn_core::error::Result;
use odinn_domains::notices::{config::Target, progress};
use odinn_engine::{notices::PACE, runs::RETRY};
use odinn_proto::replies::Notice;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::handover::Handover;
use crate::services::Services;

/// It doubles with each failure, up to the second.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);

/// A notice that the target objects to so often is passed over, so that it holds up no other.
const MAX_OBJECTIONS: u32 = 3;

pub struct Courier<'a> {
    pub services: &'a Arc<Services>,
    pub name: &'a str,
    pub target: &'a Target,
    /// It ends any wait, but lets a notice that is on its way be seen through.
    pub stop: &'a CancellationToken,
}

/// The tries of the notice at hand.
#[derive(Default)]
struct Tries {
    failures: u32,
    objections: u32,
}

enum Next {
    GoOn,
    AwaitNews,
    Wait(Duration),
}

impl Courier<'_> {
    pub async fn run(self) {
        let mut commits = self.services.audit.commits();
        let mut tries = Tries::default();
        while !self.stop.is_cancelled() {
            let next = self.step(&mut tries).await.unwrap_or(Next::Wait(RETRY));
            let waiting = async {
                match next {
                    Next::GoOn => {}
                    Next::Wait(length) => sleep(length).await,
                    Next::AwaitNews => drop(tokio::join!(sleep(PACE), commits.changed())),
                }
            };
            self.stop.run_until_cancelled(waiting).await;
        }
    }

    async fn step(&self, tries: &mut Tries) -> Result<Next> {
        let executor = &self.services.executor;
        let Some(sent_seq) = progress::place_before_news(&executor.readers, self.name).await?
        else {
            return Ok(Next::AwaitNews);
        };
        let mut page = executor.notices_after(sent_seq, Some(1)).await?;
        let Some(notice) = page.notices.pop().filter(|notice| self.wants(notice)) else {
            *tries = Tries::default();
            let name = self.name.to_owned();
            let passing = executor.audit.change(move |db| {
                Box::pin(async move { progress::move_past(db, &name, page.next_after).await })
            });
            return passing.await.map(|()| Next::GoOn);
        };
        if let Some(end) = self.target.quiet_until(executor.clock.now()) {
            self.stop
                .run_until_cancelled(executor.clock.sleep_towards(end))
                .await;
            return Ok(Next::GoOn);
        }
        // The file may have been edited by hand, which is noticed only when it is read.
        let changes = self.services.config.changes();
        self.services.config.current();
        if changes.has_changed().unwrap_or(true) {
            return Ok(Next::Wait(FIRST_WAIT));
        }
        self.deliver(notice, tries).await
    }

    fn wants(&self, notice: &Notice) -> bool {
        let has_been_told = notice.told.is_some() && notice.told == self.target.chat;
        self.target.takes(notice.kind) && !has_been_told
    }

    async fn deliver(&self, notice: Notice, tries: &mut Tries) -> Result<Next> {
        let is_last_try = tries.objections + 1 >= MAX_OBJECTIONS;
        let handover = Handover {
            services: self.services.clone(),
            name: self.name.into(),
            target: self.target.clone(),
            notice,
            is_last_try,
        };
        match handover.make().await? {
            Some(setback) if !(setback.is_about_notice && is_last_try) => {
                let usual = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(tries.failures));
                let asked = setback
                    .retry_after
                    .unwrap_or_default()
                    .min(LONGEST_ASKED_WAIT);
                tries.failures += 1;
                tries.objections += u32::from(setback.is_about_notice);
                Ok(Next::Wait(usual.min(LONGEST_WAIT).max(asked)))
            }
            _ => {
                *tries = Tries::default();
                Ok(Next::GoOn)
            }
        }
    }
}
