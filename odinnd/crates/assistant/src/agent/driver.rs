//! Doing what the machine says, and keeping track of what its model has been exposed to.

use std::pin::pin;
use std::sync::Arc;

use odinn_core::error::{Error, Kind, Result};
use odinn_core::json::Object;
use odinn_domains::models::{Message, Outage, Reply, ToolChoice, code};
use odinn_domains::outside::web::parse_url;
use odinn_engine::gate::Policy;
use odinn_engine::jobs::table::{self, NewJob};
use odinn_engine::runs::approvals::DENIED;
use odinn_engine::runs::pauses::Held;
use odinn_engine::runs::{Call, Child, Driven, Exposure, ModelsChoice, Resumed, Tool};
use serde_json::{Value, json};

use super::machine::Next;
use super::state::State;
use super::task::{Outcome, Task};
use super::textual::Scanner;
use super::toolbox::Toolbox;
use super::{opening, thread};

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
    let (state, news) = match call.resumed.take() {
        None => (opening::open(&call, task).await?, None),
        Some(Resumed {
            state,
            child_id,
            answer,
        }) => (
            opening::reopen(&call, State::unpack(&call, &state)?).await?,
            Some((child_id, answer)),
        ),
    };
    let is_unseen =
        call.caller.is_in_background() || news.is_some() && !call.observer.is_listening();
    // The run may have to stop its own children.
    call.cancel = call.cancel.child_token();
    let mut driver = Driver { call: &call, state };
    let stop = driver.drive_while_its_session_lasts(news).await;
    let state = &driver.state;
    let saving = match &stop {
        Ok(Stop::Answered(reply)) => state.saving_answer(&call, reply, is_unseen),
        Ok(Stop::Waits(_)) => state.saving_steps(&call),
        Err(error) => state.saving_failure(&call, error, is_unseen),
    };
    if let Some(save) = saving {
        call.intent.close_with(move |db| save(db));
    }
    match stop {
        Ok(Stop::Answered(reply)) => Ok(Driven::Done(driver.outcome(*reply))),
        Ok(Stop::Waits(child)) => {
            let (provider, model) = state.choice.model.split_once(':').unwrap_or_default();
            let usage = state.machine.usage;
            let so_far = driver.outcome(Reply {
                provider: provider.into(),
                model: model.into(),
                usage,
                ..Reply::default()
            });
            Ok(Driven::Waits {
                child,
                state: state.pack(&call),
                so_far,
            })
        }
        Err(mut error) => {
            // Whoever listens has had them as deltas.
            error.last_words.take_if(|_| call.observer.is_listening());
            Err(error)
        }
    }
}

impl Driver<'_> {
    /// State is for the provider, and stays in the session.
    fn outcome(&self, reply: Reply) -> Outcome {
        let State {
            choice,
            memory,
            thread,
            ..
        } = &self.state;
        Outcome {
            reply: Reply {
                parts: Vec::new(),
                fallback_from: choice.outages.clone(),
                ..reply
            },
            memory: *memory,
            session_id: thread.as_ref().map(|thread| thread.session_id.clone()),
        }
    }

    async fn drive_while_its_session_lasts(
        &mut self,
        news: Option<(String, Result<Value>)>,
    ) -> Result<Stop> {
        let Some(session_id) = self
            .state
            .thread
            .as_ref()
            .map(|thread| thread.session_id.clone())
        else {
            return self.drive(news).await;
        };
        let Call {
            executor, cancel, ..
        } = self.call;
        let is_deleted = || thread::is_deleted(&executor.readers, &session_id);
        let deleted = || Err(Error::orphaned("its session was deleted"));
        if news.is_some() && is_deleted().await {
            return deleted();
        }
        let mut driving = pin!(self.drive(news));
        tokio::select! {
            stop = &mut driving => return stop,
            () = executor.until_removed(is_deleted) => cancel.cancel(),
        }
        driving.await.ok();
        deleted()
    }

    /// `news` is the id and the outcome of the child that the run had paused for.
    async fn drive(&mut self, news: Option<(String, Result<Value>)>) -> Result<Stop> {
        let mut next = match news {
            None => self.state.machine.ask(),
            Some((child_id, answer)) => self.take_in(&child_id, answer).await?,
        };
        loop {
            if self.call.cancel.is_cancelled() {
                return Err(Error::cancelled());
            }
            let (child_id, child) = match next {
                Next::Answer(reply) => {
                    self.call.observer.complete(&reply.content).await;
                    return Ok(Stop::Answered(reply));
                }
                Next::Ask {
                    messages,
                    tool_choice,
                } => self.ask(messages, tool_choice).await,
                Next::Call { tool, input } => self.use_tool(&tool, input).await?,
            };
            next = match child {
                Child::Held(held) => return Ok(Stop::Waits(held)),
                Child::Ended(Err(_)) if self.call.cancel.is_cancelled() => {
                    return Err(Error::cancelled());
                }
                Child::Ended(result) => {
                    self.take_in(&child_id, result.map(|result| result.output))
                        .await?
                }
            };
        }
    }

    async fn ask(&self, messages: Vec<Message>, tool_choice: ToolChoice) -> (String, Child) {
        let Self {
            call,
            state: State {
                machine, choice, ..
            },
        } = self;
        let progress = json!({"stage": "drafting-answer", "message": "Drafting an answer", "turn": machine.turn});
        call.observer.tell("progress", progress).await;
        call.observer
            .listen_through(Scanner::new(machine.has_tools));
        let fields = [
            ("model", json!(choice.model)),
            // Another model has other room and other tools, so it is for this run to go on to one.
            ("fallbackModels", json!([])),
            ("messages", json!(messages)),
            (
                "tools",
                choice
                    .toolbox
                    .signatures(&call.executor.registry)
                    .into_iter()
                    .cloned()
                    .collect(),
            ),
            ("toolChoice", json!(tool_choice)),
            ("stream", true.into()),
            ("taskClass", json!(choice.task_class)),
            ("maxTokens", json!(choice.max_tokens)),
            ("reasoningEffort", json!(choice.reasoning_effort)),
        ];
        let set = fields.into_iter().filter(|(_, value)| !value.is_null());
        let attempt = call.child(
            "model.chat",
            set.map(|(name, value)| (name.into(), value)).collect(),
        );
        (
            attempt.id.to_string(),
            call.executor.attempt_child(attempt).await,
        )
    }

    /// Tells the machine what the model has said, unless the model is down and another can be asked.
    async fn hear(&mut self, outcome: Result<Value>) -> Result<Next> {
        let State {
            machine, choice, ..
        } = &mut self.state;
        if let Err(error) = &outcome
            && error.code == Some(code::MODEL_DOWN)
        {
            let cause = self.call.executor.secrets.redactor().describe(error);
            if let Some(room) = choice.fall_back(self.call, cause.clone()) {
                self.call
                    .observer
                    .tell_fallback(&cause, &choice.model)
                    .await;
                machine.context.refit(room);
                machine.has_tools = !choice.toolbox.is_empty();
                return Ok(machine.ask());
            }
        }
        let has_failed = outcome.is_err();
        match machine.advance(outcome) {
            Err(error) if has_failed => Err(Outage::recount(&choice.outages, error)),
            Err(error) => {
                self.call
                    .observer
                    .complete(error.last_words.as_deref().map_or("", String::as_str))
                    .await;
                Err(error)
            }
            next => next,
        }
    }

    async fn use_tool(&mut self, name: &str, mut input: Object) -> Result<(String, Child)> {
        let Call {
            executor,
            observer,
            intent,
            ..
        } = self.call;
        // From here on, what the model has said is part of the steps.
        observer.take_said();
        let tool = match Toolbox::find(&executor.registry, name) {
            Ok(tool) => tool,
            // A made-up name is the model's own text, which the record must not hold.
            Err(unknown) => return Ok((String::new(), Child::Ended(Err(unknown)))),
        };
        let name = tool.declaration.name;
        let doubt = tool.take_from_model(&mut input);
        for &flag in tool.offer.iter().flat_map(|offer| offer.usual_flags) {
            input.entry(flag).or_insert(true.into());
        }
        self.state.memory.suggested += usize::from(name == REMEMBER);
        let choice = ModelsChoice {
            exposure: self.state.exposure | doubt,
            was_offered: self.state.choice.toolbox.holds(name),
            has_safe_address: self.is_safe_address(tool, &input),
        };
        let mut attempt = self.call.child(name, input);
        // After a crash, the session must know of a call that may have had an effect.
        if tool.declaration.safety.retry_safe {
            attempt
                .books
                .closings
                .extend(self.state.saving_steps(self.call));
        } else {
            self.save().await?;
        }
        let (id, caller) = (attempt.id.to_string(), &mut attempt.request.caller);
        caller.model = Some(choice);
        caller.submitted = tool.declaration.only_as_job;
        let job = caller
            .submitted
            .then(|| Arc::new(NewJob::for_child(executor, &attempt)));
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
        let State {
            exposure,
            links,
            machine,
            ..
        } = &mut self.state;
        let named = tool
            .offer
            .and_then(|offer| parse_url(input.get(offer.address?)?.as_str()?));
        let web = &self.call.settings.get::<Policy>().security().web;
        exposure.includes(Exposure::PRIVATE)
            && named.is_some_and(|url| web.lists(&url) || links.clear(&url, &machine.context))
    }

    /// Tells the machine how a child has ended.
    async fn take_in(&mut self, child_id: &str, mut outcome: Result<Value>) -> Result<Next> {
        let Call {
            executor,
            observer,
            id,
            ..
        } = self.call;
        let Some(name) = self.state.machine.awaited_tool() else {
            return self.hear(outcome).await;
        };
        let (redactor, tool) = (
            executor.secrets.redactor(),
            Toolbox::find(&executor.registry, name).ok(),
        );
        let name = tool.map_or(name, |tool| tool.declaration.name);
        let mut ended =
            json!({"runId": child_id, "parentRunId": id, "tool": name, "status": "completed"});
        match &mut outcome {
            Ok(output) => {
                tool.inspect(|tool| tool.show_to_model(output, &redactor));
                if let Some(checkpoint) = output.get("checkpointId") {
                    ended["checkpointId"] = checkpoint.clone();
                }
                if output["conflicts"][0].is_object() {
                    ended["error"] = output["conflicts"][0]["message"].clone();
                }
                self.state.memory.learned +=
                    usize::from(name == REMEMBER && output["duplicate"] != true);
            }
            Err(error) => {
                let cause = redactor.describe(error);
                ended["status"] = "failed".into();
                ended["error"] = cause.as_str().into();
                *error = error.retold(
                    [cause]
                        .into_iter()
                        .chain(self.advice(tool, error))
                        .collect::<Vec<_>>()
                        .join(". "),
                );
            }
        }
        observer.tell("tool", ended).await;
        let was_denied = matches!(&outcome, Err(error) if error.code == Some(DENIED));
        if let Some(tool) =
            tool.filter(|tool| !was_denied && tool.offer.is_some_and(|offer| !offer.is_addition))
        {
            self.expose(
                tool.declaration.content.into(),
                outcome.as_ref().unwrap_or(&Value::Null),
            )
            .await?;
        }
        let changed_files = outcome
            .as_ref()
            .is_ok_and(|output| output["checkpointId"].is_string());
        if let (Some(tool), Ok(output)) = (tool, &mut outcome) {
            tool.shorten_for_agent(output);
        }
        let next = self.state.machine.advance(outcome);
        // Or a crash during the model's next turn would hide a change that can be undone.
        if changed_files {
            self.save().await.and(next)
        } else {
            next
        }
    }

    async fn save(&self) -> Result<()> {
        let Some(save) = self.state.saving_steps(self.call) else {
            return Ok(());
        };
        self.call
            .executor
            .audit
            .transact(|db| Box::pin(async move { Ok((save(db).await?, Vec::new())) }))
            .await
    }

    async fn expose(&mut self, own: Exposure, output: &Value) -> Result<()> {
        let State {
            exposure,
            links,
            machine,
            ..
        } = &mut self.state;
        *exposure = *exposure | own;
        if own.includes(Exposure::UNTRUSTED) {
            links.receive(output, &machine.context);
        }
        *exposure = *exposure | thread::exposure_in(&self.call.executor.readers, output).await?;
        Ok(())
    }

    /// What a model needs to put a failed call right.
    fn advice(&self, tool: Option<&Tool>, error: &Error) -> Option<String> {
        let Some(tool) = tool else {
            let names = self
                .state
                .choice
                .toolbox
                .wire_names(&self.call.executor.registry);
            return Some(format!("The tools are: {}", names.join(", ")));
        };
        match (tool.offer?.advice)(error) {
            Some(advice) => Some(advice.into()),
            None if error.kind == Kind::Invalid => Some(format!(
                "Correct the call and make it again. It takes: {}",
                tool.arguments_in_words()?
            )),
            None => None,
        }
    }
}
