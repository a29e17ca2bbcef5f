//! All that is decided before a tool runs: by the gate, by the operator, and by the extensions.

use std::sync::Arc;

use odinn_core::{
    audit::Intent,
    config::Settings,
    error::{Error, Kind, Result},
};
use serde_json::json;

use super::{Attempt, Call, Ending, Executor, Request, Stage, Tool, folder, trail::Trail};
use crate::{
    approvals::{Consent, Question},
    gate::{self, Ask, Decision, Policy},
};

/// How a call stands before anything is committed.
pub enum Admission<'a> {
    Runs(&'a Tool, Box<Call>),
    Asks(Box<Question>),
    Fails(Box<Ending>),
}

impl Executor {
    pub(super) async fn admit(
        self: &Arc<Self>,
        attempt: &mut Attempt,
        trail: &mut Trail,
    ) -> Result<Admission<'_>> {
        let is_again = attempt.number > 1 || attempt.has_consent();
        let admission = self.clear(attempt, trail).await?;
        if let Admission::Runs(tool, call) = &admission {
            if let Err(error) = self.vet(call, &attempt.request, Stage::Dispatch).await {
                return blocked(error, trail);
            }
            trail.started(tool, call, &attempt.request.input, attempt.number, is_again);
        }
        Ok(admission)
    }

    /// Asks the gate, and finds out whether the operator has to be asked. It uses nothing up.
    pub(super) async fn clear(
        self: &Arc<Self>,
        attempt: &mut Attempt,
        trail: &mut Trail,
    ) -> Result<Admission<'_>> {
        let settings = self.config.settings();
        let decision = ask_gate(settings.get(), &attempt.request);
        trail.decided(
            &attempt.request,
            &self.digest_of(&attempt.request),
            &decision,
        );
        let tool = match &decision.verdict {
            Ok(admitted) => self.registry.admitted(admitted),
            Err(denial) => {
                let error = Error::new(Kind::Policy, denial.reason(&attempt.request.tool))
                    .hint(denial.next_action());
                let recorded = trail.cause(&error);
                return Ok(Admission::Fails(Box::new(Ending::Stopped {
                    error,
                    recorded,
                })));
            }
        };

        let has_consent = attempt.has_consent();
        let mut call = self.call_for(attempt, settings, trail);
        let request = &attempt.request;
        match folder::named_root(tool.declaration, request, &call.settings, has_consent) {
            Ok(Some(root)) => call.site.root = root,
            Ok(None) => {
                if let Some(id) = &request.caller.draft {
                    match self.drafts.enter(&self.audit, &call.site, id).await {
                        Ok(draft) => call.move_into(draft),
                        Err(error) => return Ok(Admission::Fails(Box::new(trail.end_with(error)))),
                    }
                }
            }
            Err(error) => return blocked(error, trail),
        }
        if !has_consent {
            match self.seek_consent(tool, &call, request, &decision).await {
                Ok(Consent::NotNeeded) => {}
                Ok(Consent::Granted(grant_id)) => trail.granted(&grant_id),
                Ok(Consent::Harmless(binding)) => call.approved = binding,
                Ok(Consent::MustAsk(question)) => {
                    trail.awaiting(&question);
                    return Ok(Admission::Asks(question));
                }
                Ok(Consent::Pointless(error)) => {
                    return Ok(Admission::Fails(Box::new(trail.end_with(error))));
                }
                Err(error) => return blocked(error, trail),
            }
        }

        Ok(Admission::Runs(tool, Box::new(call)))
    }

    /// Whether a request would be admitted now, and wait for nobody.
    pub fn needs_no_approval(&self, request: &Request) -> bool {
        let decision = ask_gate(self.config.settings().get(), request);
        let is_trusted = |admitted| {
            let tool = self.registry.admitted(admitted);
            request
                .caller
                .model
                .is_none_or(|choice| tool.consent_needed(choice).is_none())
        };
        !decision.needs_approval() && decision.verdict.as_ref().is_ok_and(is_trusted)
    }

    fn call_for(
        self: &Arc<Self>,
        attempt: &mut Attempt,
        settings: Arc<Settings>,
        trail: &Trail,
    ) -> Call {
        let caller = attempt.request.caller.clone();
        let approval = attempt.extras.approval.as_ref();
        Call {
            id: attempt.id.clone(),
            subject: trail.subject.clone(),
            site: self.site(settings.get(), caller.workspace.clone()),
            draft: None,
            key: self.audit.private_key(),
            settings,
            intent: Intent::new(self.audit.clone()),
            cancel: attempt.cancel.clone(),
            approved: approval.and_then(|approval| approval.binding.clone()),
            caller,
            executor: self.clone(),
            observer: attempt.observer.clone(),
            resumed: attempt.resumed.take(),
            stopwatch: attempt.stopwatch.clone(),
        }
    }
}

fn ask_gate(policy: &Policy, request: &Request) -> Decision {
    let caller = &request.caller;
    let ask = Ask {
        tool: &request.tool,
        input: &request.input,
        parent: caller.bounds.capabilities.clone(),
        requested: None,
        is_submitted_job: caller.submitted && !caller.is_confined(),
        is_withheld: caller.model.is_some_and(|choice| !choice.was_offered),
        is_scheduled: caller.schedule.is_some(),
        is_models: caller.model.is_some(),
        is_operators: caller.is_operator(),
    };
    gate::decide(policy, ask)
}

/// Anything but a refusal is the daemon's own failure, which leaves no record.
fn blocked<'a>(error: Error, trail: &mut Trail) -> Result<Admission<'a>> {
    if error.kind != Kind::Policy {
        return Err(error);
    }
    let recorded = trail.cause(&error);
    trail.blocked(&json!({"code": error.code()}), recorded.clone());
    Ok(Admission::Fails(Box::new(Ending::Stopped {
        error,
        recorded,
    })))
}
