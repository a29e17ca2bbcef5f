//! Doing what the machine says, and keeping track of what its model has been exposed to.

use std::sync::Arc;

use serde_json::{Value, json};

use super::machine::Next;
use super::state::State;
use super::task::{Outcome, Task};
use super::thread::{self, Answer};
use super::toolbox::Toolbox;
use super::{opening, textual};
use crate::audit::Closing;
use crate::error::{Error, Result};
use crate::gate::Policy;
use crate::integrations::web::parse_url;
use crate::jobs::table::{self, NewJob};
use crate::json::{self, Object};
use crate::providers::{Message, Reply};
use crate::runs::approvals::DENIED;
use crate::runs::pauses::Held;
use crate::runs::{Call, Child, Driven, Exposure, ModelsChoice, Resumed, Tool};

const REMEMBER: &str = "memory.remember";

struct Driver<'a> {
    call: &'a Call,
    state: State,
}

enum Stop {
    Answered(Box<Reply>),
    Waits(Box<Held>),
}

pub async fn run(mut call: Call, task: Task) -> Result<Driven<Outcome>> {
    call.observer.veil_with(textual::spoken);
    let (state, news) = match call.resumed.take() {
        None => (opening::open(&call, task).await?, None),
        Some(Resumed { state, child_id, answer }) => {
            (opening::reopen(&call, State::unpack(&call, &state)?).await?, Some((child_id, answer)))
        }
    };
    let is_unseen = call.caller.is_in_background() || news.is_some() && !call.observer.is_listening();
    let mut driver = Driver { call: &call, state };
    let stop = driver.drive(news).await;
    driver.close(&stop, is_unseen);
    let State { model, memory, thread, machine, .. } = &driver.state;
    let outcome = |reply| Outcome {
        reply,
        memory: *memory,
        session_id: thread.as_ref().map(|thread| thread.session_id.clone()),
    };
    Ok(match stop? {
        Stop::Answered(reply) => Driven::Done(outcome(*reply)),
        Stop::Waits(child) => {
            let (provider, model) = model.split_once(':').unwrap_or_default();
            let so_far = outcome(Reply {
                provider: provider.into(),
                model: model.into(),
                usage: machine.usage,
                ..Reply::default()
            });
            Driven::Waits { child, state: driver.state.pack(&call), so_far }
        }
    })
}

impl Driver<'_> {
    /// `news` is the id and the outcome of the child that the run had paused for.
    async fn drive(&mut self, news: Option<(String, Result<Value>)>) -> Result<Stop> {
        let mut next = match news {
            None => self.state.machine.start(),
            Some((child_id, answer)) => self.take_in(&child_id, answer).await?,
        };
        loop {
            if self.call.cancel.is_cancelled() {
                return Err(Error::cancelled());
            }
            let (child_id, child) = match next {
                Next::Answer(reply) => {
                    self.call.observer.complete(&reply.content).await;
                    return Ok(Stop::Answered(Box::new(reply)));
                }
                Next::Ask(messages) => self.ask(messages).await,
                Next::Call { tool, input } => self.use_tool(&tool, input).await?,
            };
            next = match child {
                Child::Held(held) => return Ok(Stop::Waits(held)),
                Child::Ended(Err(_)) if self.call.cancel.is_cancelled() => return Err(Error::cancelled()),
                Child::Ended(result) => self.take_in(&child_id, result.map(|result| result.output)).await?,
            };
        }
    }

    async fn ask(&self, messages: Vec<Message>) -> (String, Child) {
        let Self { call, state } = self;
        let progress =
            json!({"stage": "drafting-answer", "message": "Drafting an answer", "turn": state.machine.turn});
        call.observer.tell("progress", progress).await;
        call.observer.take_said();
        let tools = state.toolbox.signatures(&call.executor.registry);
        let fields = [
            ("model", json!(state.model)),
            ("messages", json!(messages)),
            ("tools", tools.into_iter().cloned().collect()),
            ("stream", true.into()),
            ("taskClass", json!(state.task_class)),
        ];
        let limit = state.max_tokens.map(|limit| ("maxTokens", limit.into()));
        let attempt = call.child(
            "model.chat",
            fields.into_iter().chain(limit).map(|(name, value)| (name.into(), value)).collect(),
        );
        (attempt.id.to_string(), call.executor.attempt_child(attempt).await)
    }

    async fn use_tool(&mut self, name: &str, mut input: Object) -> Result<(String, Child)> {
        let Call { executor, observer, intent, .. } = self.call;
        // From here on, what the model has said is part of the steps.
        observer.take_said();
        let tool = match Toolbox::find(&executor.registry, name) {
            Ok(tool) => tool,
            // A made-up name is the model's own text, which the record must not hold.
            Err(unknown) => return Ok((String::new(), Child::Ended(Err(unknown)))),
        };
        let name = tool.declaration.name;
        let doubt = tool.take_from_model(&mut input);
        self.state.memory.suggested += usize::from(name == REMEMBER);
        let choice = ModelsChoice {
            exposure: self.state.exposure | doubt,
            was_offered: self.state.toolbox.holds(name),
            has_safe_address: self.is_safe_address(tool, &input),
        };
        let mut attempt = self.call.child(name, input);
        // After a crash, the session must know of a call that may have had an effect.
        if tool.declaration.safety.retry_safe {
            attempt.books.closings.extend(self.saving(None));
        } else {
            self.save().await?;
        }
        let (id, caller) = (attempt.id.to_string(), &mut attempt.request.caller);
        caller.model = Some(choice);
        caller.submitted = tool.declaration.only_as_job;
        let job = caller.submitted.then(|| Arc::new(NewJob::for_child(executor, &attempt)));
        let started = json!({"runId": id, "parentRunId": self.call.id, "tool": name, "status": "started", "input": attempt.request.input});
        observer.tell("tool", started).await;
        let child = executor.attempt_child(attempt).await;
        if let (Child::Held(_), Some(job)) = (&child, job) {
            intent.close_with(move |db| {
                let job = job.clone();
                Box::pin(async move { table::insert_waiting(db, &job).await })
            });
        }
        Ok((id, child))
    }

    /// It uses up one of the run's free links only where one is needed.
    fn is_safe_address(&mut self, tool: &Tool, input: &Object) -> bool {
        let State { exposure, links, machine, .. } = &mut self.state;
        let named = tool.offer.and_then(|offer| parse_url(input.get(offer.address?)?.as_str()?));
        let web = &self.call.settings.get::<Policy>().security().web;
        exposure.includes(Exposure::PRIVATE)
            && named.is_some_and(|url| web.lists(&url) || links.clear(&url, &machine.context))
    }

    /// Tells the machine how a child has ended.
    async fn take_in(&mut self, child_id: &str, mut outcome: Result<Value>) -> Result<Next> {
        let Call { executor, observer, id, .. } = self.call;
        let Some(name) = self.state.machine.awaited_tool() else {
            return self.state.machine.advance(outcome);
        };
        let (redactor, tool) = (executor.secrets.redactor(), Toolbox::find(&executor.registry, name).ok());
        let name = tool.map_or(name, |tool| tool.declaration.name);
        let mut ended = json!({"runId": child_id, "parentRunId": id, "tool": name, "status": "completed"});
        match &mut outcome {
            Ok(output) => {
                tool.inspect(|tool| tool.show_to_model(output, &redactor));
                if let Some(checkpoint) = output.get("checkpointId") {
                    ended["checkpointId"] = checkpoint.clone();
                }
                if output["conflicts"][0].is_object() {
                    ended["error"] = output["conflicts"][0]["message"].clone();
                }
                self.state.memory.learned += usize::from(name == REMEMBER && output["duplicate"] != true);
            }
            Err(error) => {
                *error = error.retold(redactor.describe(error));
                (ended["status"], ended["error"]) = ("failed".into(), error.to_string().into());
            }
        }
        observer.tell("tool", ended).await;
        let was_denied = matches!(&outcome, Err(error) if error.code == Some(DENIED));
        if let Some(tool) =
            tool.filter(|tool| !was_denied && tool.offer.is_some_and(|offer| !offer.is_addition))
        {
            self.expose(tool.declaration.content.into(), outcome.as_ref().unwrap_or(&Value::Null)).await?;
        }
        let changed_files = outcome.as_ref().is_ok_and(|output| output["checkpointId"].is_string());
        let next = self.state.machine.advance(outcome);
        // Or a crash during the model's next turn would hide a change that can be undone.
        if changed_files { self.save().await.and(next) } else { next }
    }

    async fn save(&self) -> Result<()> {
        let Some(save) = self.saving(None) else { return Ok(()) };
        self.call
            .executor
            .audit
            .transact(|db| Box::pin(async move { Ok((save(db).await?, Vec::new())) }))
            .await
    }

    async fn expose(&mut self, own: Exposure, output: &Value) -> Result<()> {
        let State { exposure, links, machine, .. } = &mut self.state;
        *exposure = *exposure | own;
        if own.includes(Exposure::UNTRUSTED) {
            links.receive(output, &machine.context);
        }
        // A message from another session brings along whatever that session was exposed to.
        let sessions: Vec<&str> =
            json::items(&output["messages"]).filter_map(|message| message["sessionId"].as_str()).collect();
        if !sessions.is_empty() {
            *exposure = *exposure
                | thread::exposure_of(&mut *self.call.executor.readers.acquire().await?, &sessions).await?;
        }
        Ok(())
    }

    /// Writes the steps so far to the run's session, if it has one, and with them an answer.
    fn saving(&self, answer: Option<Answer>) -> Option<Closing> {
        let thread = self.state.thread.clone()?;
        let entry = Arc::new((
            thread.seal(&self.call.key, &self.state.steps_for_session(self.call)),
            self.state.exposure,
            thread,
            answer,
        ));
        Some(Arc::new(move |db| {
            let entry = entry.clone();
            Box::pin(async move {
                let (sealed, exposure, thread, answer) = &*entry;
                match (thread.save(db, sealed, *exposure).await?, answer) {
                    (true, Some(answer)) => thread.answer(db, answer).await,
                    _ => Ok(()),
                }
            })
        }))
    }

    /// Has the commit of the run's outcome also write to the session: the answer, or as much of it as came.
    fn close(&self, stop: &Result<Stop>, is_unseen: bool) {
        let (mut text, shortfall) = match stop {
            Ok(Stop::Answered(reply)) => {
                (reply.content.clone(), reply.is_cut_short().then_some("the model ran out of tokens"))
            }
            Ok(Stop::Waits(_)) => (String::new(), None),
            Err(error) => (self.call.observer.take_said(), Some(&*error.message)),
        };
        if let Some(cause) = shortfall.filter(|_| is_unseen && !text.is_empty()) {
            text += &format!("\n\n(This answer is incomplete: {cause}.)");
        }
        let answer = Answer {
            text,
            model: self.state.model.clone(),
            unread_in: is_unseen.then(|| self.call.id.to_string()),
        };
        if let Some(save) = self.saving(Some(answer)) {
            self.call.intent.close_with(move |db| save(db));
        }
    }
}
