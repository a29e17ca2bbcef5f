use clap::Args;
use odinn_proto::{
    Empty, UndoRequest,
    replies::{
        ModelList, Pending, ServerPrompt,
        outputs::{NewRecord, Transcript},
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    ask::{Setting, Wish},
    changes,
};
use crate::{
    attachments::Attachments,
    daemon::Daemon,
    failure::{Failure, Result, tell},
    input,
    keyboard::{Keyboard, Typed},
    output, terminal,
    turn::Turn,
};

const HELP: &str = "\
/undo            take back the last turn's changes to files
/draft           turn working in a private copy on or off
/model [ID]      list the models, or use another from here on
/remember TEXT   store a memory
/compact         have the chat so far summarised, to make room
/new             start a new session
/exit            leave, as Ctrl-D does
@PATH attaches a file. Ctrl-C stops a turn.";

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    setting: Setting,
}

struct Room<'a> {
    daemon: &'a Daemon,
    setting: Setting,
    keyboard: Keyboard,
    /// The turns that changed files and have not been undone, latest last.
    changing_runs: Vec<String>,
}

impl Chat {
    pub async fn run(mut self, daemon: &Daemon) -> Result {
        self.setting.find_session(daemon).await?;
        let history = terminal::is_attended().then(|| daemon.state.root().join("chat.history"));
        let mut room = Room {
            daemon,
            setting: self.setting,
            keyboard: Keyboard::new(history)?,
            changing_runs: Vec::new(),
        };
        room.welcome().await?;
        let mut has_failed = false;
        loop {
            let line = match room.keyboard.read("> ").await? {
                Typed::Line(line) if ["/exit", "/quit"].contains(&line.as_str()) => break,
                Typed::Line(line) if !line.is_empty() => line,
                Typed::Line(_) | Typed::Interrupt if terminal::is_attended() => continue,
                Typed::Line(_) => continue,
                Typed::Interrupt | Typed::End => break,
            };
            room.keyboard.remember(&line);
            match room.obey(&line).await {
                Ok(()) => {}
                Err(Failure::ClosedPipe) => return Ok(()),
                Err(Failure::Stopped) if !terminal::is_attended() => return Err(Failure::Stopped),
                Err(failure) => {
                    failure.report();
                    has_failed = true;
                }
            }
        }
        if let Some(id) = &room.setting.session {
            tell(format_args!("Go on with `odinn chat --session {id}`."));
        }
        // A script cannot see the messages, so it gets the exit code.
        if has_failed && !terminal::is_attended() {
            Err(Failure::CheckFailed)
        } else {
            Ok(())
        }
    }
}

impl Room<'_> {
    async fn welcome(&mut self) -> Result {
        let chosen = self.setting.model.clone();
        let model = self.choose_model(chosen.as_deref()).await?;
        tell(format_args!(
            "Odinn, with {model}. /help lists the commands."
        ));
        if let Some(id) = &self.setting.session {
            let Transcript { session } = self
                .call("session.read", json!({"sessionId": id, "limit": 1}))
                .await?;
            tell(format_args!(
                "Going on with \"{}\", which has {} messages.",
                session.title, session.message_count
            ));
        }
        Ok(())
    }

    async fn obey(&mut self, line: &str) -> Result {
        let (command, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(command, rest)| (command, rest.trim()));
        match (command, rest) {
            ("/help", _) => self.help().await?,
            ("/undo", _) => self.undo().await?,
            ("/compact", _) => self.compact().await?,
            ("/draft", _) => {
                self.setting.draft = !self.setting.draft;
                tell(if self.setting.draft {
                    "Changes now go to a draft, which you review once."
                } else {
                    "Each change now asks by itself."
                });
            }
            ("/new", _) => self.setting.session = None,
            ("/model", "") => self.list_models().await?,
            ("/model", id) => tell(format_args!(
                "Now using {}.",
                self.choose_model(Some(id)).await?
            )),
            ("/remember", "") => {
                return Err(Failure::new(
                    "there is nothing to remember",
                    "Type it after /remember.",
                ));
            }
            ("/remember", memory) => {
                let stored: NewRecord = self
                    .call("memory.remember", json!({"text": memory, "source": "cli"}))
                    .await?;
                tell(format_args!("Remembered as {}.", stored.id));
            }
            // A path such as /etc/hosts starts a message, not a command.
            _ if command
                .strip_prefix('/')
                .is_some_and(|word| word.chars().all(char::is_alphabetic)) =>
            {
                return Err(Failure::new(
                    format_args!("there is no command {command}"),
                    "/help lists them.",
                ));
            }
            _ => self.say(line).await?,
        }
        Ok(())
    }

    async fn help(&self) -> Result {
        tell(HELP);
        let listed = self
            .daemon
            .ecosystem()
            .await?
            .list_mcp_prompts(Empty {})
            .await?;
        for ServerPrompt { usage, description } in output::read::<Vec<_>>(&listed)? {
            tell(format_args!("{usage}  {}", output::excerpt(&description)));
        }
        Ok(())
    }

    async fn compact(&mut self) -> Result {
        if self.setting.session.is_none() {
            return Err(Failure::new(
                "there is nothing to summarise",
                "Say something first.",
            ));
        }
        Turn::new(self.daemon, Some(&mut self.keyboard))
            .play(self.setting.request(Wish::Summary)?)
            .await
    }

    async fn say(&mut self, line: &str) -> Result {
        let attachments = Attachments::mentioned_in(line, self.setting.workspace.path()?.as_ref())?;
        if self.setting.session.is_none() {
            let session: NewRecord = self
                .call(
                    "session.create",
                    json!({"title": output::excerpt(line), "source": "cli"}),
                )
                .await?;
            self.setting.session = Some(session.id);
        }
        let mut turn = Turn::new(self.daemon, Some(&mut self.keyboard));
        let played = turn
            .play(self.setting.request(Wish::Answer(line, attachments))?)
            .await;
        self.changing_runs.extend(turn.changing_run);
        played
    }

    async fn undo(&mut self) -> Result {
        let nothing = || {
            Failure::new(
                "no turn of this chat has a change to undo",
                "`odinn undo` takes back earlier ones.",
            )
        };
        let run = Some(self.changing_runs.last().cloned().ok_or_else(nothing)?);
        let request = UndoRequest {
            run,
            folder: self.setting.workspace.path()?,
            ..UndoRequest::default()
        };
        let confirm = async || {
            if !terminal::is_attended() {
                return Ok(());
            }
            match self.keyboard.read("Undo? [y/N] ").await? {
                Typed::Line(answer) if ["y", "yes"].contains(&&*answer.to_lowercase()) => Ok(()),
                _ => Err(Failure::Error {
                    cause: "nothing was changed".into(),
                    next_action: None,
                }),
            }
        };
        let undone = changes::undo(self.daemon, request, confirm).await?;
        if output::read::<Pending>(&undone).is_ok() {
            return Err(Failure::new(
                "the undoing waits for approval",
                "See `odinn approvals`.",
            ));
        }
        self.changing_runs.pop();
        tell("Undone.");
        if let Some(id) = &self.setting.session {
            let content = "(I undid the last changes to files.)";
            let note = json!({"sessionId": id, "content": content, "source": "cli"});
            self.call::<NewRecord>("session.message", note).await?;
        }
        Ok(())
    }

    async fn models(&self) -> Result<ModelList> {
        output::read(&self.daemon.assistant().await?.list_models(Empty {}).await?)
    }

    async fn list_models(&self) -> Result {
        for model in self.models().await?.models {
            let is_chosen = self.setting.model.as_ref() == Some(&model.id);
            tell(format_args!(
                "{} {}",
                if is_chosen { '*' } else { ' ' },
                model.id
            ));
        }
        Ok(())
    }

    /// `wanted` may leave out its provider.
    async fn choose_model(&mut self, wanted: Option<&str>) -> Result<String> {
        let list = self.models().await?;
        let wanted = wanted.unwrap_or(&list.default_model);
        match list
            .models
            .iter()
            .find(|model| model.id == wanted || model.model == wanted)
        {
            Some(model) => Ok(self.setting.model.insert(model.id.clone()).clone()),
            None if wanted == "auto" => Ok(self.setting.model.insert(wanted.into()).clone()),
            None if wanted.is_empty() => Err(Failure::new(
                "no model is configured",
                "Run `odinn onboard`.",
            )),
            None => Err(Failure::new(
                format_args!("{wanted} is not configured"),
                "`odinn config model list` lists the models.",
            )),
        }
    }

    async fn call<T: DeserializeOwned>(&self, tool: &str, input: Value) -> Result<T> {
        let reply = self
            .daemon
            .client()
            .await?
            .call(input::call(tool, input))
            .await?;
        output::read_unless_pending(&reply)?.ok_or_else(|| {
            Failure::new(
                format_args!("{tool} waits for approval"),
                "See `odinn approvals`.",
            )
        })
    }
}
