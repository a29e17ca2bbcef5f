//! `odinn acp`: version 1 of the Agent Client Protocol. An editor's session is one of Odinn's, and
//! each prompt an `agent.run`, so the gate and the record are those of every other door.

mod content;
mod peer;
mod prompt;

use std::{cell::RefCell, collections::HashMap, path::PathBuf};

use futures_util::{StreamExt, stream::FuturesUnordered};
use odinn_proto::replies::outputs::{NewRecord, Transcript};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::{
    content::Block,
    peer::{Fault, Message, Peer},
    prompt::Prompt,
};
use crate::{
    commands::ask::{Terms, Wish},
    daemon::Daemon,
    failure::Result,
    input, output,
};

const PROTOCOL_VERSION: u8 = 1;
/// Of a session that is loaded, the editor is shown so many of the latest.
const MAX_REPLAYED_MESSAGES: usize = 200;

type Outcome<T = Value> = std::result::Result<T, Fault>;

struct Agent<'a> {
    daemon: &'a Daemon,
    terms: Terms,
    editor: Peer,
    sessions: RefCell<HashMap<String, Session>>,
}

struct Session {
    workspace: String,
    /// It has had no prompt, so it has no title of its own.
    is_new: bool,
    /// Dropping it cancels the prompt that is under way.
    stop: Option<oneshot::Sender<()>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    #[serde(default)]
    session_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Prompting {
    session_id: String,
    prompt: Vec<Block>,
}

/// It ends when the editor closes stdin, which cancels what is under way.
pub async fn serve(daemon: &Daemon, terms: Terms) -> Result {
    let agent = Agent {
        daemon,
        terms,
        editor: Peer::default(),
        sessions: RefCell::default(),
    };
    let mut messages = peer::messages();
    let mut handling = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(handled) = handling.next() => handled?,
            message = messages.recv() => match message {
                Some(Ok(message)) => handling.push(agent.handle(message)),
                Some(Err(fault)) => agent.editor.reply(&Value::Null, Err(fault))?,
                None => return Ok(()),
            },
        }
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Outcome<T> {
    serde_json::from_value(params).map_err(Fault::invalid)
}

impl Agent<'_> {
    async fn handle(&self, message: Message) -> Result {
        let Some(method) = &message.method else {
            self.editor.take_answer(message);
            return Ok(());
        };
        let outcome = self.call(method, message.params).await;
        message
            .id
            .map_or(Ok(()), |id| self.editor.reply(&id, outcome))
    }

    async fn call(&self, method: &str, params: Value) -> Outcome {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": PROTOCOL_VERSION,
                "agentInfo": {"name": "odinn", "title": "Odinn", "version": odinn_proto::VERSION},
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": {"image": true, "embeddedContext": true},
                },
                "authMethods": [],
            })),
            "session/new" => self.create(read(params)?).await,
            "session/load" => self.load(read(params)?).await,
            "session/prompt" => self.prompt(read(params)?).await,
            "session/cancel" => {
                let id = params["sessionId"].as_str().unwrap_or_default();
                if let Some(session) = self.sessions.borrow_mut().get_mut(id) {
                    session.stop = None;
                }
                Ok(Value::Null)
            }
            other => Err(Fault::no_method(other)),
        }
    }

    async fn create(&self, Opening { cwd, .. }: Opening) -> Outcome {
        let workspace = input::absolute(&cwd)?;
        let fields = json!({"title": "Chat in an editor", "source": "acp"});
        let NewRecord { id } = self
            .daemon
            .call("session.create", fields, workspace.clone())
            .await?;
        self.open(&id, workspace, true);
        Ok(json!({"sessionId": id}))
    }

    async fn load(&self, Opening { cwd, session_id }: Opening) -> Outcome {
        let workspace = input::absolute(&cwd)?;
        let end = json!({"sessionId": session_id, "limit": MAX_REPLAYED_MESSAGES});
        let Transcript { messages, .. } = self
            .daemon
            .call("session.conversation", end, workspace.clone())
            .await?;
        for said in messages.iter().rev() {
            let kind = match said.role.as_str() {
                "user" => "user_message_chunk",
                _ => "agent_message_chunk",
            };
            self.update(
                &session_id,
                kind,
                json!({"content": content::text(&said.content)}),
            )?;
        }
        self.open(&session_id, workspace, messages.is_empty());
        Ok(json!({}))
    }

    fn open(&self, id: &str, workspace: String, is_new: bool) {
        let session = Session {
            workspace,
            is_new,
            stop: None,
        };
        self.sessions.borrow_mut().insert(id.into(), session);
    }

    async fn prompt(&self, Prompting { session_id, prompt }: Prompting) -> Outcome {
        let (words, attachments) = content::read(prompt)?;
        let (stop, stopped) = oneshot::channel();
        let (workspace, is_new) = {
            let mut sessions = self.sessions.borrow_mut();
            let unknown = || Fault::invalid("that session is not open; load it first");
            let session = sessions.get_mut(&session_id).ok_or_else(unknown)?;
            session.stop = Some(stop);
            (
                session.workspace.clone(),
                std::mem::take(&mut session.is_new),
            )
        };
        if is_new {
            let titled = json!({"sessionId": session_id, "title": output::excerpt(&words)});
            self.daemon
                .call::<Value>("session.update", titled, workspace.clone())
                .await?;
        }
        let wish = Wish::Answer(&words, attachments);
        let request = self.terms.request(wish, Some(&session_id), workspace);
        let prompt = Prompt {
            agent: self,
            session_id: &session_id,
        };
        let stop_reason = tokio::select! {
            biased;
            _ = stopped => "cancelled",
            stop_reason = prompt.play(request) => stop_reason?,
        };
        Ok(json!({"stopReason": stop_reason}))
    }

    fn update(&self, session_id: &str, kind: &str, mut update: Value) -> Result {
        update["sessionUpdate"] = kind.into();
        let params = json!({"sessionId": session_id, "update": update});
        self.editor.notify("session/update", params)
    }
}
