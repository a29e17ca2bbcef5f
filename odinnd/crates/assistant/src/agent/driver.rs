//! Doing what the machine says: asking the model, having it summarise, and making its `calls`.

use std::{
    collections::{HashMap, VecDeque},
    pin::pin,
    sync::Arc,
};

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::{
    models::{Message, Outage, Reply, Role, ToolChoice, code},
    records::asides,
    sandbox::workbench::Workbench,
};
use odinn_engine::{
    approvals::pause::HeldCall,
    runs::{Attempt, Call, Child, Driven, Observer, Product, Resumed},
};
use odinn_proto::replies::{DraftOutcome, Stage};
use serde_json::{Value, json};

use super::{
    context::SummaryRequest,
    drafting::{Drafting, Finished},
    machine::Next,
    note::Note,
    opening, owner,
    state::State,
    task::{AgentResult, Task},
    textual::Scanner,
    thread,
};

/// A child's id, and what has become of it.
pub type Made = (String, Child);

pub struct Driver<'a> {
    pub call: &'a Call,
    pub state: State,
    /// The calls that ran beside the awaited one, in the order in which they will be asked for.
    pub made_ahead: VecDeque<Made>,
    /// Of the children that the run has just waited for, by their ids.
    pub outcomes: HashMap<String, Result<Product>>,
}

enum Stop {
    Answered(Box<Reply>),
    Waits(Vec<HeldCall>),
}

pub async fn run(
    workbench: Arc<Workbench>,
    mut call: Call,
    task: Task,
) -> Result<Driven<AgentResult>> {
    let (state, drafting, awaited, outcomes) = match call.resumed.take() {
        None => {
            let opened = open(&mut call, &workbench, task).await;
            let (state, drafting) = opened.inspect_err(|_| delete_asides(&call))?;
            (state, drafting, None, HashMap::new())
        }
        Some(Resumed {
            state,
            child_id,
            outcomes,
        }) => {
            let state = opening::reopen(&call, State::unpack(&call, &state)?).await?;
            let drafting = match &state.draft_id {
                Some(id) => Some(Drafting::resume(&mut call, &workbench, id).await?),
                None => None,
            };
            (state, drafting, Some(child_id), outcomes)
        }
    };
    let has_no_caller =
        call.caller.is_in_background() || awaited.is_some() && !call.observer.is_listening();
    // The run may have to stop its own children.
    call.cancel = call.cancel.child_token();
    let mut driver = Driver {
        call: &call,
        state,
        made_ahead: VecDeque::new(),
        outcomes,
    };
    let mut stop = driver.drive_while_its_session_lasts(awaited).await;
    let mut draft = None;
    if let Some(drafting) = drafting {
        (stop, draft) = driver.leave(drafting, stop).await;
    }
    let is_unseen = has_no_caller || call.observer.is_deserted();
    let state = &driver.state;
    let saving = match &stop {
        Ok(Stop::Answered(reply)) => state.saving_answer(&call, reply, is_unseen),
        Ok(Stop::Waits(_)) => state.saving_steps(&call),
        Err(error) => state.saving_failure(&call, error, is_unseen),
    };
    if let Some(save) = saving {
        call.intent.write_with_outcome(move |db| save(db));
    }
    if state.shelf.is_used && !matches!(stop, Ok(Stop::Waits(_))) {
        delete_asides(&call);
    }
    match stop {
        Ok(Stop::Answered(reply)) => Ok(Driven::Done(AgentResult {
            draft,
            ..driver.outcome(*reply)
        })),
        Ok(Stop::Waits(children)) => {
            let so_far = driver.outcome(driver.own_reply(String::new()));
            Ok(Driven::Waits {
                children,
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

async fn open(
    call: &mut Call,
    workbench: &Workbench,
    mut task: Task,
) -> Result<(State, Option<Drafting>)> {
    let Some((drafting, briefing)) = Drafting::begin(call, workbench, &mut task).await? else {
        return Ok((opening::open(call, task, None).await?, None));
    };
    let opening = async {
        let state = opening::open(call, task, Some(briefing)).await?;
        drafting.start(call).await.map(|()| state)
    };
    match opening.await {
        Ok(state) => Ok((state, Some(drafting))),
        Err(error) => drafting.abandon(call).await.and(Err(error)),
    }
}

/// Those that no session keeps end with the run.
fn delete_asides(call: &Call) {
    let run_id = call.id.to_string();
    call.intent.write_with_outcome(move |db| {
        let run_id = run_id.clone();
        Box::pin(async move { asides::delete_of_run(db, &run_id).await })
    });
}

impl Driver<'_> {
    /// One that does not come from the model.
    fn own_reply(&self, content: String) -> Reply {
        let (provider, model) = self.state.choice.model.split_once(':').unwrap_or_default();
        Reply {
            provider: provider.into(),
            model: model.into(),
            content,
            usage: self.state.machine.usage,
            ..Reply::default()
        }
    }

    /// State is for the provider, and stays in the session.
    fn outcome(&self, reply: Reply) -> AgentResult {
        let State {
            choice,
            memory,
            thread,
            ..
        } = &self.state;
        let context = self.state.machine.context.use_with(&reply.content);
        AgentResult {
            reply: Reply {
                parts: Vec::new(),
                fallback_from: choice.outages.clone(),
                ..reply
            },
            memory: *memory,
            memory_ids: self
                .state
                .note
                .iter()
                .flat_map(Note::given_ids)
                .cloned()
                .collect(),
            session_id: thread.as_ref().map(|thread| thread.session_id.clone()),
            notices: self.state.notices.clone(),
            draft: None,
            context,
        }
    }

    /// Whatever has stopped the turn, its owner is told what has become of its changes.
    async fn leave(
        &mut self,
        drafting: Drafting,
        stop: Result<Stop>,
    ) -> (Result<Stop>, Option<DraftOutcome>) {
        let call = self.call;
        let id = drafting.id.clone();
        let finished = match &stop {
            Ok(Stop::Waits(_)) => drafting.pause(call).await.map(|()| Finished::default()),
            Ok(Stop::Answered(reply)) => drafting.finish(call, Some(&reply.content)).await,
            Err(_) => drafting.finish(call, None).await,
        };
        let Finished { outcome, notice } = finished.unwrap_or_else(|error| {
            let cause = call.executor.secrets.redactor().describe(&error);
            let notice = format!(
                "The draft could not be saved: {cause}. `odinn draft show {id}` tries again."
            );
            Finished {
                outcome: None,
                notice: Some(notice),
            }
        });
        match (stop, notice) {
            (Err(error), Some(notice)) => {
                let hint = format!("{} {notice}", error.next_action());
                (Err(error.hint(hint)), outcome)
            }
            (stop, Some(notice)) => {
                self.tell_left_out(notice).await;
                (stop, outcome)
            }
            (stop, None) => (stop, outcome),
        }
    }

    async fn drive_while_its_session_lasts(&mut self, awaited: Option<String>) -> Result<Stop> {
        let Some(session_id) = self
            .state
            .thread
            .as_ref()
            .map(|thread| thread.session_id.clone())
        else {
            return self.drive(awaited).await;
        };
        let Call {
            executor, cancel, ..
        } = self.call;
        let is_deleted = || thread::is_deleted(&executor.readers, &session_id);
        let deleted = || Err(Error::orphaned("its session was deleted"));
        if awaited.is_some() && is_deleted().await {
            return deleted();
        }
        let mut driving = pin!(self.drive(awaited));
        tokio::select! {
            stop = &mut driving => return stop,
            () = executor.until_removed(is_deleted) => cancel.cancel(),
        }
        driving.await.ok();
        deleted()
    }

    /// `awaited` is the id of the first child that the run had paused for.
    async fn drive(&mut self, awaited: Option<String>) -> Result<Stop> {
        let mut next = match awaited {
            None => self.state.machine.ask(),
            Some(child_id) => {
                let outcome = self.outcome_of(&child_id).await;
                self.take_in(&child_id, outcome).await?
            }
        };
        loop {
            if self.call.cancel.is_cancelled() {
                return Err(Error::cancelled());
            }
            let (child_id, child) = match next {
                // The provider has sent no reply that could name it.
                Next::Answer(reply) if reply.model.is_empty() && reply.content.is_empty() => {
                    return Ok(Stop::Answered(Box::new(self.own_reply(reply.content))));
                }
                Next::Answer(reply) => {
                    self.call.observer.complete(&reply.content).await;
                    return Ok(Stop::Answered(reply));
                }
                Next::Summarise(request) => {
                    self.summarise(request).await?;
                    next = self.state.machine.ask();
                    continue;
                }
                Next::Ask { .. } if self.state.only_compacts => {
                    next = Next::Answer(Box::new(self.own_reply(self.summary_in_words())));
                    continue;
                }
                Next::Ask {
                    messages,
                    tool_choice,
                } => {
                    if self.hear_owner().await {
                        next = self.state.machine.ask();
                        continue;
                    }
                    self.state.asked_ahead.clear();
                    self.ask(messages, tool_choice).await
                }
                Next::Call { tool, input } => self.use_tool(&tool, input).await?,
            };
            next = match child {
                Child::Held(held) => return self.question(*held).await.map(Stop::Waits),
                Child::Ended(Err(_)) if self.call.cancel.is_cancelled() => {
                    return Err(Error::cancelled());
                }
                Child::Ended(result) => self.take_in(&child_id, result).await?,
            };
        }
    }

    /// Gives the model what its owner has said since its last step. False if that is nothing.
    async fn hear_owner(&mut self) -> bool {
        let Call {
            observer, caller, ..
        } = self.call;
        if !owner::is_speaking(caller) {
            return false;
        }
        let Some(words) = observer.take_interjection() else {
            return false;
        };
        observer.tell_progress(Stage::Heard, &words).await;
        let steps = &mut self.state.machine.context.steps;
        steps.push(Message::new(Role::User, words));
        true
    }

    /// If that fails, the run goes on without the turns that were due.
    async fn summarise(&mut self, SummaryRequest { messages, end }: SummaryRequest) -> Result<()> {
        let Self { call, state, .. } = self;
        call.observer
            .tell_progress(Stage::Summarising, "Summarising the earlier conversation")
            .await;
        let input = json!({
            "model": state.choice.model,
            "fallbackModels": [],
            "messages": messages,
            "stream": true,
        });
        let attempt = Attempt {
            observer: Observer::default(),
            ..call.child("model.chat", json::to_object(&input))
        };
        let outcome = match call.executor.attempt_child(attempt).await {
            Child::Ended(outcome) => outcome.map(|product| product.output),
            Child::Held(_) => Err(Error::invalid(
                "policy asks for approval of each call to a model",
            )),
        };
        match state.machine.take_summary(outcome, end) {
            Err(error) if state.only_compacts || call.cancel.is_cancelled() => return Err(error),
            Err(error) => {
                let count = state.machine.context.do_without_summary();
                let cause = call.executor.secrets.redactor().describe(&error);
                self.tell_left_out(format!("The model is not shown {count} earlier turns, as they could not be summarised: {cause}.")).await;
            }
            Ok(()) if state.only_compacts || end < state.machine.context.due => {}
            Ok(()) => {
                state
                    .notices
                    .push("The earlier conversation was summarised to make room.".into());
                self.call
                    .observer
                    .tell_progress(Stage::Compacted, &self.summary_in_words())
                    .await;
            }
        }
        Ok(())
    }

    fn summary_in_words(&self) -> String {
        match &self.state.machine.context.summary {
            Some(summary) => format!("The earlier conversation is now this summary:\n\n{summary}"),
            None => "There is nothing to summarise yet.".into(),
        }
    }

    async fn tell_left_out(&mut self, notice: String) {
        self.call
            .observer
            .tell_progress(Stage::LeftOut, &notice)
            .await;
        self.state.notices.push(notice);
    }

    async fn ask(&self, messages: Vec<Message>, tool_choice: ToolChoice) -> (String, Child) {
        let Self {
            call,
            state: State {
                machine, choice, ..
            },
            ..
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
    pub async fn hear(&mut self, outcome: Result<Value>) -> Result<Next> {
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
        let refusal = outcome.as_ref().err().and_then(|error| error.code);
        if matches!(refusal, Some(code::NO_PICTURES | code::UNEXPLAINED))
            && machine.context.has_pictures()
        {
            machine.context.is_blind = true;
            if machine.context.has_new_pictures() {
                let cause = match refusal {
                    Some(code::NO_PICTURES) => "cannot see pictures",
                    _ => "refused the request with its pictures",
                };
                let notice = format!(
                    "{} {cause}, so it is asked without. Another model may take them.",
                    choice.model
                );
                self.tell_left_out(notice).await;
            }
            return Ok(self.state.machine.ask());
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
}
