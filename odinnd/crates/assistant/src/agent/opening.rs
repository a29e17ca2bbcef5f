//! All that a run gathers before its model is first asked.

use jiff::tz::TimeZone;
use odinn_core::{clock::Time, error::Result, text};
use odinn_domains::{
    files::git::Repository,
    memory::{Learning, MemorySection, lessons},
    models::{Message, Model, Role},
    records::{asides, projects, sessions},
};
use odinn_engine::runs::{Call, Exposure, ModelNeed};
use serde_json::json;

use super::{
    attachments::{self, Question},
    briefing::Briefing,
    choice::ModelChoice,
    context::Context,
    drafting::DraftBriefing,
    exchange::Exchange,
    guides,
    history::History,
    machine::Machine,
    note::Note,
    owner, prompt, recollection,
    shelf::Shelf,
    state::State,
    task::{MemoryCounts, Task},
    thread::{self, Asker, Destination, Thread},
    toolbox::Toolbox,
};
use crate::tools::{aside, workbench};

const MAX_BRANCH_CHARS: usize = 100;
const MAX_QUERY_CHARS: usize = 1000;

/// What a session brings to a run.
#[derive(Default)]
struct Background {
    project_id: String,
    history: History,
    exposure: Exposure,
    last_provider: Option<String>,
    erasures: Option<i64>,
}

pub async fn open(call: &Call, mut task: Task, draft: Option<DraftBriefing>) -> Result<State> {
    attachments::attach_server_prompt(call, &mut task).await?;
    let mut given = task.take_messages()?;
    let background = background(call, &task).await?;
    let (mut choice, room) = choose_model(call, &task, &given, &background).await?;
    let asked = given
        .iter()
        .rposition(|message| message.role == Role::User)
        .unwrap_or_default();
    let words = text::first_chars(given[asked].text().trim(), MAX_QUERY_CHARS).to_owned();

    let attachments = attachments::open_all(call, &mut task).await?;
    let mut exposure = background.exposure;
    if !attachments.is_empty() || given.iter().any(|message| message.role == Role::Tool) {
        exposure = Exposure::PRIVATE | Exposure::UNTRUSTED;
    }
    let mut shelf = Shelf::default();
    let mut question = Question::new(&given[asked]);
    question
        .attach(
            call,
            attachments,
            &mut shelf,
            room / 2,
            choice.toolbox.holds(aside::READ),
        )
        .await?;
    given[asked] = question.shown.clone();
    let asked_in_history = background.history.messages.len() + asked;
    let mut context = context_of(background.history, &given, room, task.compact);
    given[asked] = question.stored.clone();
    let (question, stored_question) = Some((question.shown, question.stored))
        .filter(|(shown, stored)| shown != stored)
        .unzip();

    let mut note = Note::new(call.executor.clock.now(), TimeZone::system(), room / 8);
    note.is_attended = Some(is_attended(call, &task));
    if let Some(schedule) = call.caller.own_schedule() {
        let briefing = Briefing::of(call, schedule, room / 8).await?;
        exposure = exposure | briefing.exposure;
        note.briefing = Some(briefing.words);
    }
    if let Some(draft) = draft {
        exposure = exposure | draft.exposure;
        note.draft = Some(draft.words);
        if !draft.can_run_commands {
            choice.toolbox.leave_out(workbench::RUN);
        }
    }
    let exchange = Exchange {
        note: Some(note.clone()),
        question: question.clone(),
        is_command: task.compact,
        ..Exchange::default()
    };
    let beginning = Beginning {
        to: destination(call, &task, &words),
        asker: Asker::of(call, background.erasures),
        said: given,
        exchange,
        exposure,
        has_asides: shelf.is_used,
        learn_at: time_to_learn(call, &task),
    };
    let scope = json!({"projectId": background.project_id, "sessionId": task.session_id});
    // Side by side, so that they share a commit.
    let (thread, guides, skills, branch, profile, memories, compacted) = tokio::join!(
        beginning.commit(call),
        guides::gather(call, room / 4),
        prompt::skills(call, &choice.toolbox, room / 8),
        branch(call, &choice.toolbox),
        recollection::profile(call, scope.clone()),
        recollection::recall(call, &task, scope, &words),
        // A summary is a memory, which a model that has read something may not leave unasked.
        async {
            exposure == Exposure::NONE && recollection::compact(call, &task, &context.history).await
        },
    );
    let thread = thread?;
    if !guides.is_empty() || skills.is_some() || !memories.is_empty() {
        exposure = exposure | Exposure::PRIVATE;
    }
    if let Some(thread) = &thread {
        context.seqs.resize(
            asked_in_history,
            thread.first_seq.unwrap_or(thread.message_seq),
        );
        context
            .seqs
            .resize(context.history.len(), thread.message_seq);
        shelf.session_id = Some(thread.session_id.clone());
    }

    let system_prompt = prompt::standing_orders(call, &choice.toolbox)
        + &skills.unwrap_or_default()
        + &guides
        + &recollection::profile_in_words(call, &profile);
    context.preamble = vec![Message::new(Role::System, system_prompt)];
    let memory = MemoryCounts {
        recalled: memories.len(),
        compacted: compacted.into(),
        ..MemoryCounts::default()
    };
    note.branch = branch;
    note.profile_ids = profile.into_iter().map(|memory| memory.id).collect();
    note.memory_ids = memories.iter().map(|memory| memory.id.clone()).collect();
    note.add_to(
        &mut context.history[asked_in_history],
        &memories
            .into_iter()
            .map(|memory| (memory.id, memory.text))
            .collect(),
        &call.executor.secrets.redactor(),
    );
    let mut machine = Machine::new(context, task.max_turns.get(), !choice.toolbox.is_empty());
    machine.may_be_silent = note.briefing.is_some();
    let mut state = State {
        machine,
        choice,
        note: Some(note),
        exposure: Exposure::NONE,
        thread,
        memory,
        links: Default::default(),
        shelf,
        question,
        stored_question,
        only_compacts: task.compact,
        notices: Vec::new(),
        draft_id: call.caller.draft.clone(),
        asked_ahead: Default::default(),
    };
    state.expose(exposure);
    Ok(state)
}

async fn choose_model(
    call: &Call,
    task: &Task,
    given: &[Message],
    background: &Background,
) -> Result<(ModelChoice, usize)> {
    // Nothing tells who gave the answers that the caller brings.
    let brought = given
        .iter()
        .any(|message| message.role == Role::Assistant)
        .then_some("");
    let need = ModelNeed {
        model: task.model.as_deref(),
        task_class: task.task_class.as_deref(),
        last_provider: brought.or(background.last_provider.as_deref()),
    };
    ModelChoice::new(call, task, call.model(&need).await?)
}

fn context_of(history: History, given: &[Message], room: usize, compacts_all: bool) -> Context {
    let mut context = Context {
        history: history.messages,
        seqs: history.seqs,
        summary: history.summary,
        cleared: history.cleared,
        ..Context::default()
    };
    context.history.extend_from_slice(given);
    context.refit(room);
    if let Some(fit) = history.latest_fit {
        context.resume(fit);
    }
    if let Some(turns) = compacts_all.then_some(0).or(history.turns_to_keep) {
        context.keep_only(turns);
    }
    context
}

fn time_to_learn(call: &Call, task: &Task) -> Option<Time> {
    let memory = call.settings.get::<MemorySection>();
    let is_lesson = memory.learn != Learning::Off
        && task.converse
        && !task.compact
        && owner::is_speaking(&call.caller);
    is_lesson
        .then(|| Time(call.executor.clock.now().0 + 1000 * memory.learn_after_seconds.get() as i64))
}

/// Somebody is in a conversation with the model, at a door or in a chat.
fn is_attended(call: &Call, task: &Task) -> bool {
    let is_from_chat = call
        .caller
        .reply_to
        .as_ref()
        .is_some_and(|chat| chat.sender.is_some());
    task.converse && (is_from_chat || !call.caller.is_in_background())
}

async fn branch(call: &Call, toolbox: &Toolbox) -> Option<String> {
    toolbox.holds("git.status").then_some(())?;
    let name = call
        .site
        .work(|workspace| Ok(Repository::open(workspace)?.branch()))
        .await
        .ok()??;
    Some(text::first_chars(&name, MAX_BRANCH_CHARS).into())
}

async fn background(call: &Call, task: &Task) -> Result<Background> {
    let project_id = task.project_id.as_deref();
    let Some(session_id) = task.session_id.as_deref() else {
        return Ok(Background {
            project_id: project_id.unwrap_or(projects::DEFAULT).into(),
            ..Background::default()
        });
    };
    let db = &mut *call.executor.readers.acquire().await?;
    let session = sessions::get(db, session_id).await?;
    let mut background = Background {
        exposure: thread::exposure_of(db, &[session_id]).await?,
        ..Background::default()
    };
    if task.converse {
        background.erasures = Some(thread::erasures(db).await?);
        background.history =
            History::of(db, call, session_id, &session, task.history_limit.get()).await?;
    }
    if !background.history.messages.is_empty()
        && Model::is_auto(&call.settings, task.model.as_deref())
    {
        background.last_provider = Some(thread::last_provider(db, session.seq).await?);
    }
    Ok(Background {
        project_id: session.project(project_id)?,
        ..background
    })
}

/// An answer that nobody is there to see goes into a session in any case.
fn destination(call: &Call, task: &Task, question: &str) -> Option<Destination> {
    let session = task
        .session_id
        .as_deref()
        .filter(|_| task.converse)
        .map(|id| Destination::Session(id.into()));
    let scheduled = || call.caller.schedule.clone().map(Destination::Schedule);
    // A run that another has made answers to that one.
    let is_own_job = call.caller.submitted && call.caller.ancestors.is_empty();
    session
        .or_else(scheduled)
        .or_else(|| is_own_job.then(|| Destination::Own(question.into())))
}

/// Goes on after a pause. If the caller has left by then, the answer needs a session to be found
/// in.
pub async fn reopen(call: &Call, mut state: State) -> Result<State> {
    let question = state
        .machine
        .context
        .history
        .iter()
        .rfind(|message| message.role == Role::User);
    let question = state.stored_question.as_ref().or(question);
    let is_awaited = call.observer.is_listening() || call.caller.is_delegated();
    let unseen = question.filter(|_| state.thread.is_none() && !is_awaited);
    let to = unseen.map(|question| Destination::Own(question.text()));
    let beginning = Beginning {
        to,
        asker: Asker::of(call, None),
        said: Vec::from_iter(unseen.cloned()),
        exchange: Exchange::default(),
        exposure: state.exposure,
        has_asides: state.shelf.is_used,
        learn_at: None,
    };
    if let Some(thread) = beginning.commit(call).await? {
        state.shelf.session_id = Some(thread.session_id.clone());
        state.thread = Some(thread);
    }
    Ok(state)
}

/// What a run commits first.
struct Beginning {
    to: Option<Destination>,
    asker: Asker,
    said: Vec<Message>,
    exchange: Exchange,
    exposure: Exposure,
    has_asides: bool,
    /// When the learning pass may read the question, if at all.
    learn_at: Option<Time>,
}

impl Beginning {
    /// Puts the run on the record, and its question in the session.
    async fn commit(self, call: &Call) -> Result<Option<Thread>> {
        let key = call.key.clone();
        let run_id = call.id.to_string();
        let committing = call.intent.declare(move |db| {
            Box::pin(async move {
                let Some(to) = self.to else { return Ok(None) };
                let thread = Thread::open(db, to, self.asker, self.said).await?;
                thread
                    .save(db, &thread.seal(&key, &self.exchange, self.exposure))
                    .await?;
                if self.has_asides {
                    asides::give_to_session(db, &run_id, &thread.session_id).await?;
                }
                if let Some(due_at) = self.learn_at {
                    lessons::add(db, &thread.session_id, thread.message_seq, due_at).await?;
                }
                Ok(Some(thread))
            })
        });
        committing.await
    }
}
