//! Whether a call needs the operator's word, and if it does, the question.

use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    json,
};
use odinn_domains::{channels::queue::ReplyTo, notices::queue::NewNotice, records::new_id};
use odinn_proto::replies::{Grounds, Named, NoticeKind, Pending};
use serde_json::Value;
use sqlx::SqliteConnection;

use super::{
    Approval, ApprovalsSection, Explanation, grounds, origin,
    table::{self, ApprovalRow, SealedCall},
};
use crate::{
    gate::Decision,
    runs::{Call, Executor, Request, Stage, Tool},
};

pub enum Consent {
    NotNeeded,
    /// By the grant with this id.
    Granted(String),
    /// Held to this binding, the call changes nothing.
    Harmless(Option<String>),
    MustAsk(Box<Question>),
    /// The call would fail, so nobody is asked.
    Pointless(Error),
}

/// An approval that is yet to be stored.
#[derive(Clone)]
pub struct Question {
    pub approval: Approval,
    row: ApprovalRow,
    reply_to: Option<ReplyTo>,
    /// It is put before its caller as it is asked, so it needs no notice.
    is_watched: bool,
}

impl Executor {
    /// For a call that the gate has admitted. An error of [`Kind::Policy`] blocks it.
    pub(crate) async fn seek_consent(
        &self,
        tool: &Tool,
        call: &Call,
        request: &Request,
        decision: &Decision,
    ) -> Result<Consent> {
        let caller = &request.caller;
        let reasons = grounds::reasons(tool, caller, decision);
        if reasons.is_empty() {
            return Ok(Consent::NotNeeded);
        }
        self.vet(call, request, Stage::Asking).await?;
        if caller.heeds_grants()
            && let Some(grant_id) = self
                .covering_grant(tool.declaration, &call.site.root, &request.input)
                .await?
        {
            return Ok(Consent::Granted(grant_id));
        }
        let explanation = match tool.explain(call.clone(), &request.input).await {
            Ok(explanation) => explanation,
            Err(error) => return Ok(Consent::Pointless(error)),
        };
        if explanation.is_harmless && !decision.needs_approval() {
            return Ok(Consent::Harmless(explanation.binding));
        }
        if caller.bounds.cannot_wait {
            let cause = "the call needs approval, and its parent cannot wait for that";
            return Err(Error::new(Kind::Policy, cause)
                .coded("APPROVAL_REQUIRED")
                .hint("Call it yourself."));
        }
        let question = self
            .question(tool, call, request.clone(), explanation, reasons)
            .await?;
        Ok(Consent::MustAsk(Box::new(question)))
    }

    async fn question(
        &self,
        tool: &Tool,
        call: &Call,
        mut request: Request,
        explanation: Explanation,
        reasons: Vec<String>,
    ) -> Result<Question> {
        request.id = None;
        // Fixed now, so that the call runs where the operator saw that it would.
        request.caller.workspace = Some(call.site.root.clone());
        let patience = call.settings.get::<ApprovalsSection>();
        let seconds = patience.seconds_for(tool.declaration, &call.caller);
        let mut origin = origin::of(&mut *self.readers.acquire().await?, call.id.as_str()).await?;
        origin.schedule = call.caller.schedule.as_ref().map(|schedule| Named {
            id: schedule.id.clone(),
            name: schedule.name.clone(),
        });
        let id = new_id("approval");
        let created_at = self.clock.now();
        let sealed_call = SealedCall {
            request,
            explanation,
            origin,
            grounds: Grounds {
                reasons,
                ..Grounds::default()
            },
        };
        let row = ApprovalRow {
            seq: 0,
            sealed: call.key.seal_value(&id, &sealed_call),
            id,
            run_id: call.id.to_string(),
            claimed: false,
            created_at,
            expires_at: Time(created_at.0 + seconds * 1000),
        };
        Ok(Question {
            approval: self.show(&row, sealed_call),
            row,
            reply_to: call.caller.reply_to.clone(),
            is_watched: call.observer.is_listening() && !call.caller.is_detached,
        })
    }
}

impl Question {
    /// For a caller who knows more of how the call came about.
    pub fn amend(&mut self, executor: &Executor, add: impl FnOnce(&mut Grounds)) -> Result<()> {
        let key = executor.audit.private_key();
        let mut call = self.row.open(&key)?;
        add(&mut call.grounds);
        self.row.sealed = key.seal_value(&self.row.id, &call);
        self.approval = executor.show(&self.row, call);
        Ok(())
    }

    pub(crate) async fn store(&self, db: &mut SqliteConnection) -> Result<()> {
        table::insert(db, &self.row).await?;
        if let Some(chat) = &self.reply_to {
            chat.queue_approval(db, &self.row.id).await?;
        }
        let first = self.approval.grounds.together.first();
        if self.is_watched || first.is_some_and(|first| *first != self.row.id) {
            return Ok(());
        }
        let notice = NewNotice {
            told: self.reply_to.as_ref(),
            ..NewNotice::about(NoticeKind::Question, &self.row.id)
        };
        notice.post(db).await
    }

    pub(crate) fn seconds_to_answer(&self) -> i64 {
        (self.row.expires_at.0 - self.row.created_at.0) / 1000
    }

    /// For a caller who does not stay for the answer.
    pub(crate) fn into_pending(self) -> Error {
        let reply = Pending {
            ok: true,
            id: self.approval.run_id.clone(),
            tool: self.approval.tool.clone(),
            pending_approval: self.approval.clone(),
        };
        self.pending_with(json::to_value(&reply))
    }

    pub(super) fn pending_with(&self, reply: Value) -> Error {
        let Approval { id, tool, .. } = &self.approval;
        Error::pending(format!("{tool} waits for approval"), reply).hint(format!(
            "Answer with `odinn approve {id}` or `odinn deny {id}`."
        ))
    }
}
