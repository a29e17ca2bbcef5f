//! Putting the calls of one reply that need the owner's word as one question.

use odinn_core::{error::Result, json::Object};
use odinn_engine::{approvals::pause::HeldCall, gate::Declaration, runs::Attempt};

use super::{driver::Driver, provenance::Trace, toolbox};

impl Driver<'_> {
    /// `first` is the awaited call, or a request to the model that policy asks about.
    pub async fn question(&mut self, first: HeldCall) -> Result<Vec<HeldCall>> {
        if self.state.machine.awaited_call().is_none() {
            return Ok(vec![first]);
        }
        let mut children = vec![first];
        children.extend(self.hold_coming_calls().await);

        let executor = &self.call.executor;
        let ids = children
            .iter()
            .map(|child| child.question.approval.id.clone());
        let together = Vec::from_iter(ids.filter(|_| children.len() > 1));
        let trace = Trace::of(&self.state.machine.context, &executor.registry);
        let reader = if self.state.thread.is_some() {
            "chat"
        } else {
            "run"
        };
        let reading = trace.reading(self.state.exposure);
        let reading = reading.map(|read| format!("this {reader} has read {read}"));
        for HeldCall { question, .. } in &mut children {
            let tool = executor.registry.declaration(&question.approval.tool);
            let sources = tool.map(|tool| trace.sources(tool, &question.approval.input));
            question.amend(executor, |grounds| {
                grounds.reasons.extend(reading.clone());
                grounds.sources = sources.unwrap_or_default();
                grounds.together = together.clone();
            })?;
        }
        Ok(children)
    }

    /// A call that may depend on an earlier one is left for later, when it can be shown as it will
    /// run.
    async fn hold_coming_calls(&mut self) -> Vec<HeldCall> {
        let call = self.call;
        let machine = &self.state.machine;
        let awaited = machine
            .awaited_call()
            .and_then(|call| Some((&*call.name, call.input().ok()?)));
        let calls = awaited.into_iter().chain(machine.coming_calls());
        let meant: Vec<_> = calls
            .zip((0..=machine.calls_left()).rev())
            .filter_map(|((name, input), calls_left)| {
                let (tool, input) = toolbox::meant(&call.executor.registry, name, input).ok()?;
                Some((calls_left, tool, self.attempt_at(tool, input)))
            })
            .collect();

        // None of these is made now, so none may use up a free link.
        let links = self.state.links.clone();
        let mut earlier: Vec<(&Declaration, Object)> = Vec::new();
        let mut held = Vec::new();
        for (calls_left, tool, mut attempt) in meant {
            let input = attempt.request.input.clone();
            let clashes = |(other, its): &(&Declaration, Object)| {
                tool.declaration.clashes(&input, other, its)
            };
            let is_independent = !earlier.is_empty() && !earlier.iter().any(clashes);
            earlier.push((tool.declaration, input));
            if is_independent && !self.state.asked_ahead.contains_key(&calls_left) {
                self.clear_address(tool, &mut attempt);
                held.extend(self.hold(calls_left, attempt).await);
            }
        }
        self.state.links = links;
        held
    }

    async fn hold(&mut self, calls_left: usize, attempt: Attempt) -> Option<HeldCall> {
        let id = attempt.id.to_string();
        let started = self.start_news(&attempt);
        let job = self.job_for(&attempt);
        let held = self.call.executor.hold_child(attempt).await?;
        self.call.observer.tell(started).await;
        self.queue_waiting(job);
        self.state.asked_ahead.insert(calls_left, id);
        Some(held)
    }
}
