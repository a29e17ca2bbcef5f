//! Doing what the machine says, and keeping track of what its model has been exposed to.

use std::{pin::pin, sync::Arc};

use odinn_core::{
    error::{Error, Kind, Result},
    json::Object,
};
use odinn_domains::{
    models::{Message, Outage, Reply, ToolChoice, code},
    outside::web::parse_url,
};
use odinn_engine::{
    approvals::{DENIED, pause::HeldCall},
    gate::Policy,
    jobs::table::{self, NewJob},
    runs::{Call, Child, Driven, Exposure, ModelsChoice, Product, Resumed, Tool},
};
use odinn_proto::replies::{CallStatus, News, Stage, ToolCallNews};
use serde_json::{Value, json};

use super::{
    machine::Next,
    opening,
    state::State,
    task::{AgentResult, Task},
    textual::Scanner,
    thread,
    toolbox::Toolbox,
};

const REMEMBER: &str = "memory.remember";

struct Driver<'a> {
    call: &'a Call,
    state: State,
}

enum Stop {
    Answered(Box<Reply>),
    Waits(Box<HeldCall>),
}

pub async fn run(mut call: Call, task: Task) -> Result<Driven<AgentResult>> {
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
        call.intent.write_with_outcome(move |db| save(db));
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
    fn outcome(&self, reply: Reply) -> AgentResult {
        let State {
            choice,
            memory,
            thread,
            ..
        } = &self.state;
        AgentResult {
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
        news: Option<(String, Result<Product>)>,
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
    async fn drive(&mut self, news: Option<(String, Result<Product>)>) -> Result<Stop> {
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
                Child::Ended(result) => self.take_in(&child_id, result).await?,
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
        let stage = Stage::DraftingAnswer { turn: machine.turn };
        call.observer
            .tell_progress(stage, "Drafting an answer")
            .await;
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

    /// Tells the machine what the model has said, unless the model is down and another can be
    /// asked.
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
                .extras
                .final_writes
                .extend(self.state.saving_steps(self.call));
        } else {
            self.save().await?;
        }
        let id = attempt.id.to_string();
        let caller = &mut attempt.request.caller;
        caller.model = Some(choice);
        caller.submitted = tool.declaration.only_as_job;
        let job = caller
            .submitted
            .then(|| Arc::new(NewJob::for_child(executor, &attempt)));
        let started = ToolCallNews {
            input: Some(attempt.request.input.clone()),
            ..self.call_news(&id, name, CallStatus::Started)
        };
        observer.tell(News::ToolCall(started)).await;
        let child = executor.attempt_child(attempt).await;
        if let (Child::Held(_), Some(job)) = (&child, job) {
            intent.write_with_outcome(move |db| {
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
    async fn take_in(&mut self, child_id: &str, outcome: Result<Product>) -> Result<Next> {
        let Some(name) = self.state.machine.awaited_tool() else {
            return self.hear(outcome.map(|product| product.output)).await;
        };
        let tool = Toolbox::find(&self.call.executor.registry, name).ok();
        let name = tool.map_or(name, |tool| tool.declaration.name);
        let news = self.call_news(child_id, name, CallStatus::Completed);
        match outcome {
            Ok(product) => self.take_in_output(tool, product, news).await,
            Err(error) => self.take_in_failure(tool, error, news).await,
        }
    }

    async fn take_in_output(
        &mut self,
        tool: Option<&Tool>,
        product: Product,
        news: ToolCallNews,
    ) -> Result<Next> {
        let Product {
            mut output,
            assessment,
        } = product;
        let news = ToolCallNews {
            checkpoint_id: assessment.checkpoint_id.clone(),
            error: assessment.conflict.clone(),
            ..news
        };
        self.call.observer.tell(News::ToolCall(news)).await;
        self.state.memory.learned += usize::from(assessment.has_learned);
        if let Some(tool) = tool {
            tool.show_to_model(&mut output, &self.call.executor.secrets.redactor());
            self.expose(tool, &output);
            tool.shorten_for_agent(&mut output);
        }
        let quoted = thread::exposure_in(&self.call.executor.readers, &assessment).await?;
        self.state.exposure = self.state.exposure | quoted;

        let next = match assessment.conflict {
            Some(_) => self.state.machine.advance_past_refusal(output),
            None => self.state.machine.advance(Ok(output)),
        };
        // Or a crash during the model's next turn would hide a change that can be undone.
        if assessment.checkpoint_id.is_some() {
            self.save().await?;
        }
        next
    }

    async fn take_in_failure(
        &mut self,
        tool: Option<&Tool>,
        error: Error,
        news: ToolCallNews,
    ) -> Result<Next> {
        let cause = self.call.executor.secrets.redactor().describe(&error);
        let news = ToolCallNews {
            status: CallStatus::Failed,
            error: Some(cause.clone()),
            ..news
        };
        self.call.observer.tell(News::ToolCall(news)).await;
        // An error may quote what the tool has read.
        if let Some(tool) = tool.filter(|_| error.code != Some(DENIED)) {
            self.expose(tool, &Value::Null);
        }
        let told = match self.advice(tool, &error) {
            Some(advice) => format!("{cause}. {advice}"),
            None => cause,
        };
        self.state.machine.advance(Err(error.retold(told)))
    }

    fn call_news(&self, child_id: &str, tool: &str, status: CallStatus) -> ToolCallNews {
        ToolCallNews {
            run_id: child_id.into(),
            parent_run_id: self.call.id.to_string(),
            tool: tool.into(),
            status,
            input: None,
            checkpoint_id: None,
            error: None,
        }
    }

    async fn save(&self) -> Result<()> {
        let Some(save) = self.state.saving_steps(self.call) else {
            return Ok(());
        };
        self.call
            .executor
            .audit
            .change(|db| Box::pin(async move { save(db).await }))
            .await
    }

    fn expose(&mut self, tool: &Tool, output: &Value) {
        if tool.offer.is_none_or(|offer| offer.is_addition) {
            return;
        }
        let State {
            exposure,
            links,
            machine,
            ..
        } = &mut self.state;
        let own = Exposure::from(tool.declaration.content);
        *exposure = *exposure | own;
        if own.includes(Exposure::UNTRUSTED) {
            links.receive(output, &machine.context, |name| {
                Toolbox::find(&self.call.executor.registry, name)
                    .ok()?
                    .offer?
                    .address
            });
        }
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
