mod reports;
mod resume;

use clap::Args;
use odinn_proto::{
    Empty, UndoRequest,
    replies::{ModelList, Pending, ServerPrompt, outputs::NewRecord},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    ask::{Setting, Wish},
    changes,
};
use crate::{
    attachments::Attachments,
    completion::ChatInput,
    daemon::Daemon,
    failure::{Failure, Result, tell},
    keyboard::{Keyboard, Typed},
    output, terminal,
    turn::{Turn, TypedAhead},
};

const HELP: &str = "\
/resume [WORDS]  go on with an earlier chat
/new             start a new session
/diff            show this chat's draft, or what is not committed
/undo            take back the last turn's changes to files
/draft           turn working in a private copy on or off
/model [ID]      list the models, or use another from here on
/cost            show what this chat and this day have cost
/compact         have the chat so far summarised, to make room
/remember TEXT   store a memory
/help            show this
/exit            leave, as Ctrl-D does
@PATH attaches a file, and Tab completes it. Alt-Enter, or a \\ at the end, starts another line.
What you enter while the model works, it gets at its next step. Ctrl-C stops a turn.";

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    setting: Setting,
}

struct Room<'a> {
    daemon: &'a Daemon,
    setting: Setting,
    keyboard: Keyboard,
    typed: TypedAhead,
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
            typed: TypedAhead::default(),
            changing_runs: Vec::new(),
        };
        room.welcome().await?;
        let mut has_failed = false;
        loop {
            let line = match room.next_line().await? {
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
                    room.typed.hold_back();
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
        let chosen = self.setting.terms.model.clone();
        let model = self.choose_model(chosen.as_deref()).await?;
        tell(format_args!(
            "Odinn, with {model}. /help lists the commands."
        ));
        if terminal::is_attended() {
            let prompts = self.prompts().await?;
            let usages = HELP
                .lines()
                .chain(prompts.iter().map(|prompt| &*prompt.usage));
            let names = usages.filter_map(|usage| usage.split(' ').next());
            self.keyboard.help_with(ChatInput {
                commands: names
                    .filter(|name| name.starts_with('/'))
                    .map(Into::into)
                    .collect(),
                folder: self.setting.workspace.path()?.into(),
            });
        }
        self.recall_session().await
    }

    async fn next_line(&mut self) -> Result<Typed> {
        if let Some(message) = self.typed.messages.pop_front() {
            tell(format_args!("> {message}"));
            return Ok(Typed::Line(message));
        }
        self.keyboard.read_on("> ", self.typed.take_line()).await
    }

    async fn obey(&mut self, line: &str) -> Result {
        let (command, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(command, rest)| (command, rest.trim()));
        match (command, rest) {
            ("/help", _) => self.help().await?,
            ("/undo", _) => self.undo().await?,
            ("/resume", words) => self.resume(words).await?,
            ("/cost", _) => self.show_cost().await?,
            ("/diff", _) => self.show_diff().await?,
            ("/compact", _) => self.compact().await?,
            ("/draft", _) => {
                self.setting.terms.draft = !self.setting.terms.draft;
                tell(if self.setting.terms.draft {
                    "Changes now go to a draft, which you review once."
                } else {
                    "Each change now asks by itself."
                });
            }
            ("/new", _) => {
                self.setting.session = None;
                self.changing_runs.clear();
            }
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
        for ServerPrompt { usage, description } in self.prompts().await? {
            tell(format_args!("{usage}  {}", output::excerpt(&description)));
        }
        Ok(())
    }

    async fn prompts(&self) -> Result<Vec<ServerPrompt>> {
        let mut ecosystem = self.daemon.ecosystem().await?;
        output::read(&ecosystem.list_mcp_prompts(Empty {}).await?)
    }

    async fn play(&mut self, wish: Wish<'_>) -> Result {
        let mut turn = Turn::in_chat(self.daemon, &mut self.keyboard, &mut self.typed);
        let played = turn.play(self.setting.request(wish)?).await;
        self.changing_runs.extend(turn.changing_run);
        if let Some(context) = turn.context.filter(|_| terminal::is_attended()) {
            terminal::aside(&reports::meter(context));
        }
        played
    }

    async fn compact(&mut self) -> Result {
        if self.setting.session.is_none() {
            return Err(Failure::new(
                "there is nothing to summarise",
                "Say something first.",
            ));
        }
        self.play(Wish::Summary).await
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
        self.play(Wish::Answer(line, attachments)).await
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
            let is_chosen = self.setting.terms.model.as_ref() == Some(&model.id);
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
            Some(model) => Ok(self.setting.terms.model.insert(model.id.clone()).clone()),
            None if wanted == "auto" => Ok(self.setting.terms.model.insert(wanted.into()).clone()),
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
        self.daemon
            .call(tool, input, self.setting.workspace.path()?)
            .await
    }
}
