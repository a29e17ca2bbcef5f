//! Making a model's calls, showing it their results, and keeping track of what it has been exposed
//! to.

use std::sync::Arc;

use futures_util::future::join_all;
use odinn_core::{
    error::{Error, Kind, Result},
    json,
    json::Object,
};
use odinn_domains::{files::workspace::Folders, outside::web::parse_url};
use odinn_engine::{
    approvals::DENIED,
    gate::Policy,
    jobs::table::{self, NewJob},
    runs::{Attempt, Child, Exposure, FOLDER_FIELD, ModelsChoice, Product, Tool},
};
use odinn_proto::replies::{CallStatus, News, ToolCallNews};
use serde_json::Value;

use super::{
    driver::{Driver, Made},
    excerpt, gist,
    machine::{CallResult, Next},
    owner, places,
    shelf::Source,
    state::State,
    thread, toolbox,
};
use crate::tools::aside;

const REMEMBER: &str = "memory.remember";
const MAX_SIDE_BY_SIDE: usize = 8;
/// Of a page that Odinn sizes. A model that wants more at once can say so.
const MAX_PAGE_BYTES: usize = 32_000;

impl Driver<'_> {
    pub async fn use_tool(&mut self, name: &str, input: Object) -> Result<Made> {
        if let Some(made) = self.made_ahead.pop_front() {
            return Ok(made);
        }
        let call = self.call;
        let calls_left = self.state.machine.calls_left();
        if let Some(id) = self.state.asked_ahead.remove(&calls_left) {
            let outcome = self.outcome_of(&id).await;
            return Ok((id, Child::Ended(outcome)));
        }
        // From here on, what the model has said is part of the steps.
        call.observer.take_said();
        let (tool, input) = match toolbox::meant(&call.executor.registry, name, input) {
            Ok(meant) => meant,
            // A made-up name is the model's own text, which the record must not hold.
            Err(unknown) => return Ok((String::new(), Child::Ended(Err(unknown)))),
        };
        self.state.memory.suggested += usize::from(tool.declaration.name == REMEMBER);
        let mut attempt = self.attempt_at(tool, input);
        self.clear_address(tool, &mut attempt);
        // After a crash, the session must know of a call that may have had an effect.
        if tool.declaration.safety.retry_safe {
            attempt
                .extras
                .final_writes
                .extend(self.state.saving_steps(call));
        } else {
            self.save().await?;
        }

        // Most replies make one call, and the gate need not be asked about that twice.
        let has_more =
            self.state.machine.coming_calls().next().is_some() && self.state.asked_ahead.is_empty();
        let others = if has_more && self.is_free_read(tool, &attempt) {
            self.coming_reads()
        } else {
            Vec::new()
        };
        let this = &*self;
        self.made_ahead = join_all(
            [attempt]
                .into_iter()
                .chain(others)
                .map(|attempt| this.make(attempt)),
        )
        .await
        .into();
        Ok(self
            .made_ahead
            .pop_front()
            .expect("the awaited call is among them"))
    }

    /// The reads that follow in the same reply, up to the first call that is anything else.
    fn coming_reads(&self) -> Vec<Attempt> {
        let coming = self.state.machine.coming_calls().take(MAX_SIDE_BY_SIDE - 1);
        coming
            .map_while(|(name, input)| {
                let (tool, input) =
                    toolbox::meant(&self.call.executor.registry, name, input).ok()?;
                Some(self.attempt_at(tool, input))
                    .filter(|attempt| self.is_free_read(tool, attempt))
            })
            .collect()
    }

    fn is_free_read(&self, tool: &Tool, attempt: &Attempt) -> bool {
        tool.declaration.only_reads() && self.call.executor.needs_no_approval(&attempt.request)
    }

    pub(super) fn attempt_at(&self, tool: &Tool, mut input: Object) -> Attempt {
        let name = tool.declaration.name;
        places::make_relative(self.call, tool, &mut input);
        let doubt = tool.take_from_model(&mut input);
        tool.offer
            .inspect(|offer| (offer.complete_for_agent)(&mut input));
        if let Some(field) = tool.offer.and_then(|offer| offer.size_field) {
            // The rest is for line numbers and notices.
            let bytes = (self.state.machine.result_room() * 3 / 5).min(MAX_PAGE_BYTES);
            input.entry(field).or_insert(bytes.into());
        }
        let exposure = self.exposure_behind(tool, &mut input);
        let mut attempt = self.call.child(name, input);
        let caller = &mut attempt.request.caller;
        caller.model = Some(ModelsChoice {
            exposure: exposure | doubt,
            was_offered: self.state.choice.toolbox.offers(tool),
            has_safe_address: false,
        });
        caller.submitted = tool.declaration.only_as_job;
        attempt
    }

    /// What may have led the model to a call. No file or memory is behind the owner's own words.
    fn exposure_behind(&self, tool: &Tool, input: &mut Object) -> Exposure {
        let is_dictated = tool.declaration.name == REMEMBER
            && self.state.exposure == Exposure::PRIVATE
            && owner::is_speaking(&self.call.caller)
            && owner::keep_to_quotation(input, &self.state.machine.context.history);
        if is_dictated {
            Exposure::NONE
        } else {
            self.state.exposure
        }
    }

    pub(super) fn clear_address(&mut self, tool: &Tool, attempt: &mut Attempt) {
        if let Some(choice) = &mut attempt.request.caller.model {
            choice.has_safe_address = self.is_safe_address(tool, &attempt.request.input);
        }
    }

    async fn make(&self, attempt: Attempt) -> Made {
        let id = attempt.id.to_string();
        let job = self.job_for(&attempt);
        self.call.observer.tell(self.start_news(&attempt)).await;
        let child = self.call.executor.attempt_child(attempt).await;
        if let Child::Held(_) = child {
            self.queue_waiting(job);
        }
        (id, child)
    }

    pub(super) fn start_news(&self, Attempt { id, request, .. }: &Attempt) -> News {
        let tool = self.call.executor.registry.get(&request.tool);
        News::ToolCall(ToolCallNews {
            input: Some(request.input.clone()),
            gist: tool
                .map(|tool| gist::of_input(tool, &request.input))
                .unwrap_or_default(),
            ..self.call_news(id.as_str(), &request.tool, CallStatus::Started)
        })
    }

    /// For a tool that runs only as a job.
    pub(super) fn job_for(&self, attempt: &Attempt) -> Option<NewJob> {
        let is_job = attempt.request.caller.submitted;
        is_job.then(|| NewJob::for_child(&self.call.executor, attempt))
    }

    pub(super) fn queue_waiting(&self, job: Option<NewJob>) {
        if let Some(job) = job.map(Arc::new) {
            self.call.intent.write_with_outcome(move |db| {
                let job = job.clone();
                Box::pin(async move { table::insert_waiting(db, &job).await })
            });
        }
    }

    /// Of a child that the run has waited for.
    pub async fn outcome_of(&mut self, child_id: &str) -> Result<Product> {
        match self.outcomes.remove(child_id) {
            Some(outcome) => outcome,
            None => self.call.executor.outcome_on_record(child_id).await,
        }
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
    pub async fn take_in(&mut self, child_id: &str, outcome: Result<Product>) -> Result<Next> {
        let Some(awaited) = self.state.machine.awaited_call() else {
            return self.hear(outcome.map(|product| product.output)).await;
        };
        let tool = toolbox::tool_of(&self.call.executor.registry, awaited);
        let name = tool.map_or(awaited.name.as_str(), |tool| tool.declaration.name);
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
        self.state.memory.learned += usize::from(assessment.has_learned);
        if let Some(tool) = tool {
            tool.show_to_model(&mut output, &self.call.executor.secrets.redactor());
            self.expose(tool, &output);
            tool.shorten_for_agent(&mut output);
        }
        let news = ToolCallNews {
            checkpoint_id: assessment.checkpoint_id.clone(),
            error: assessment
                .conflict
                .clone()
                .or(assessment.command_failure.clone()),
            gist: gist::of_result(&output),
            ..news
        };
        self.call.observer.tell(News::ToolCall(news)).await;
        let quoted = thread::exposure_in(&self.call.executor.readers, &assessment).await?;
        self.state.expose(quoted);

        let declaring = tool.filter(|tool| tool.offer.is_none_or(|offer| !offer.is_quotation));
        let exposure = declaring.map_or(quoted, |tool| quoted | tool.declaration.content.into());
        let source = Source {
            exposure,
            tool,
            is_reachable: self.state.choice.toolbox.holds(aside::READ),
        };
        let view = self.fit(self.with_folder(tool, output), source).await?;
        let mut pictures = Vec::new();
        for picture in assessment.pictures {
            pictures.push(self.state.shelf.picture(self.call, picture).await?);
        }
        let next = self.state.machine.take_result(CallResult {
            view,
            pictures,
            is_failure: assessment.conflict.is_some(),
        });
        // Or a crash during the model's next turn would hide a change that can be undone.
        if assessment.checkpoint_id.is_some() {
            self.save().await?;
        }
        next
    }

    /// Or the model would take the paths in it for the workspace's.
    fn with_folder(&self, tool: Option<&Tool>, mut view: Value) -> Value {
        let input = self
            .state
            .machine
            .awaited_call()
            .and_then(|call| call.input().ok());
        let Some((tool, mut input)) = tool.filter(|tool| tool.declaration.takes_folder).zip(input)
        else {
            return view;
        };
        places::make_relative(self.call, tool, &mut input);
        let Folders(folders) = self.call.settings.get();
        let named = input
            .get(FOLDER_FIELD)
            .and_then(|name| folders.get_key_value(name.as_str()?));
        match (&mut view, named) {
            (Value::String(text), Some((_, folder))) => {
                text.insert_str(0, &format!("[In {}/]\n", folder.path.display()))
            }
            (Value::Object(fields), Some((name, _))) => {
                drop(fields.insert(FOLDER_FIELD.into(), name.as_str().into()))
            }
            _ => {}
        }
        view
    }

    async fn fit(&mut self, view: Value, source: Source<'_>) -> Result<Value> {
        let room = self.state.machine.result_room();
        if view.as_str().map_or_else(|| json::size(&view), str::len) <= room {
            return Ok(view);
        }
        Ok(self
            .state
            .shelf
            .excerpt(self.call, &excerpt::as_lines(&view), room, source)
            .await?
            .into())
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
            denied: error.code == Some(DENIED),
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
            gist: String::new(),
            denied: false,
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
        if tool
            .offer
            .is_none_or(|offer| offer.is_addition || offer.is_quotation)
        {
            return;
        }
        let own = Exposure::from(tool.declaration.content);
        self.state.expose(own);
        let State { links, machine, .. } = &mut self.state;
        if own.includes(Exposure::UNTRUSTED) {
            links.receive(output, &machine.context, |name| {
                self.call
                    .executor
                    .registry
                    .meant_by(name)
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
            // The model may never have seen its schema.
            None if error.kind != Kind::Policy
                && error.code.is_none()
                && !self.state.choice.toolbox.holds(tool.declaration.name) =>
            {
                Some(format!("It takes: {}", tool.arguments_in_words()?))
            }
            None if error.kind == Kind::Invalid => Some(format!(
                "Correct the call and make it again. It takes: {}",
                tool.arguments_in_words()?
            )),
            None => None,
        }
    }
}
