//! What a run leaves in its session: its steps as it goes, and at the end its answer, or as much of
//! it as came.

use std::sync::Arc;

use odinn_core::{
    audit::FinalWrite,
    error::{Error, Result},
    secrets::PrivateKey,
};
use odinn_domains::models::{Message, Reply, Shortfall, code};
use odinn_engine::runs::Call;
use sqlx::SqliteConnection;

use super::{
    briefing,
    compaction::Compaction,
    exchange::{EndingKind, TurnEnding},
    state::State,
    thread::{Answer, SealedExchange, Thread},
    unseen::Unseen,
};

const COMPACTED: &str = "(The conversation so far has been summarised.)";
const STOPPED: &str = "(This request was stopped before it was answered.)";

impl State {
    /// Writes the steps so far, if the run has a session.
    pub fn saving_steps(&self, call: &Call) -> Option<FinalWrite> {
        self.saving(call, None, None, false)
    }

    /// An answer that `is_unseen` goes to the inbox too, so its text says all that a caller would
    /// have been told.
    pub fn saving_answer(&self, call: &Call, reply: &Reply, is_unseen: bool) -> Option<FinalWrite> {
        if self.machine.may_be_silent && briefing::is_silent(&reply.content) {
            let ending = TurnEnding::new(EndingKind::Silent, "there was nothing to tell");
            return self.saving(call, None, Some(ending), false);
        }
        let mut text = match reply.incomplete {
            // The summary is kept encrypted. Only a chat that waits for it gets a plain copy.
            _ if self.only_compacts && !is_unseen => COMPACTED.into(),
            Some(shortfall) => Shortfall::marked(&reply.content, shortfall.cause()),
            None => reply.content.clone(),
        };
        if let Some(outage) = self.choice.outages.first().filter(|_| is_unseen) {
            text += &format!(
                "\n\n({} gave this answer, as {} failed: {})",
                self.choice.model, outage.model, outage.cause
            );
        }
        for notice in self.notices.iter().filter(|_| is_unseen) {
            text += &format!("\n\n({notice})");
        }
        if let Some(schedule) = call.caller.own_schedule() {
            text = schedule.marked(&text);
        }
        let mut whole = reply.message();
        whole.drop_unowned();
        let with_state =
            Some(whole).filter(|whole| whole.has_state() && reply.incomplete.is_none());
        let answer = self.answer(call, text, with_state, is_unseen);
        self.saving(
            call,
            Some(answer),
            reply
                .incomplete
                .map(|shortfall| TurnEnding::new(EndingKind::Cut, shortfall.cause())),
            reply.incomplete == Some(Shortfall::Refused),
        )
    }

    pub fn saving_failure(
        &self,
        call: &Call,
        error: &Error,
        is_unseen: bool,
    ) -> Option<FinalWrite> {
        let said = call.observer.take_said();
        let text = match &error.last_words {
            Some(last_words) => Shortfall::marked(last_words, &error.message),
            None if is_unseen && !said.is_empty() => Shortfall::marked(&said, &error.message),
            // Or the model would take this request and the next for one.
            None if !is_unseen && said.is_empty() && call.cancel.is_cancelled() => STOPPED.into(),
            None => said,
        };
        let ending = if call.cancel.is_cancelled() {
            TurnEnding::new(
                EndingKind::Stopped,
                "it was stopped before its answer was whole",
            )
        } else {
            TurnEnding {
                next_action: Some(error.next_action().into()),
                ..TurnEnding::new(
                    EndingKind::Failed,
                    call.executor.secrets.redactor().describe(error),
                )
            }
        };
        // No schedule or job reports the failure of a turn that its owner has left.
        let is_news = text.is_empty() && call.observer.is_deserted();
        let text = if is_news {
            format!("(I could not finish that: {}.)", ending.cause)
        } else {
            text
        };
        self.saving(
            call,
            Some(self.answer(call, text, None, is_unseen)),
            Some(ending),
            error.code == Some(code::REFUSED),
        )
    }

    fn answer(
        &self,
        call: &Call,
        text: String,
        with_state: Option<Message>,
        is_unseen: bool,
    ) -> Answer {
        Answer {
            text,
            with_state,
            model: self.choice.model.clone(),
            unseen: is_unseen.then(|| Unseen::of(call, self.exposure)),
        }
    }

    fn saving(
        &self,
        call: &Call,
        answer: Option<Answer>,
        ending: Option<TurnEnding>,
        was_refused: bool,
    ) -> Option<FinalWrite> {
        let thread = self.thread.clone()?;
        let entry = Arc::new(SessionEntry {
            exchange: self.seal_exchange(call, &thread, ending, was_refused),
            compaction: self.compaction(call, &thread),
            thread,
            answer,
            key: call.key.clone(),
        });
        Some(Arc::new(move |db| {
            let entry = entry.clone();
            Box::pin(async move { entry.write(db).await })
        }))
    }
}

struct SessionEntry {
    thread: Thread,
    exchange: SealedExchange,
    compaction: Option<Compaction>,
    answer: Option<Answer>,
    key: PrivateKey,
}

impl SessionEntry {
    async fn write(&self, db: &mut SqliteConnection) -> Result<()> {
        if !self.thread.save(db, &self.exchange).await? {
            return Ok(());
        }
        if let Some(compaction) = &self.compaction {
            compaction.save(db, &self.thread.session_id).await?;
        }
        match &self.answer {
            Some(answer) => self.thread.answer(db, answer, &self.key).await,
            None => Ok(()),
        }
    }
}
