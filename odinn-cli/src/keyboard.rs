//! Lines that a person types, with editing and history.

use std::{
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use rustyline::{
    Cmd, CompletionType, KeyCode, KeyEvent, Modifiers, error::ReadlineError, history::FileHistory,
};
use tokio::{
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
};

use crate::{
    completion::ChatInput,
    failure::{Failure, Result},
};

const HISTORY_LINES: usize = 1000;
/// The most that a terminal takes as one line.
const MAX_LINE_BYTES: usize = 4096;

type Editor = rustyline::Editor<ChatInput, FileHistory>;

pub struct Keyboard {
    editor: Arc<Mutex<Editor>>,
    history: Option<PathBuf>,
}

pub enum Typed {
    /// Trimmed.
    Line(String),
    Interrupt,
    End,
}

impl Keyboard {
    pub fn new(history: Option<PathBuf>) -> Result<Self> {
        let config = rustyline::Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY_LINES)?;
        let mut editor = Editor::with_config(config.build())?;
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        // There is none the first time.
        history
            .iter()
            .for_each(|file| drop(editor.load_history(file)));
        Ok(Self {
            editor: Arc::new(Mutex::new(editor)),
            history,
        })
    }

    pub fn help_with(&mut self, input: ChatInput) {
        let mut editor = self.editor.lock().unwrap_or_else(PoisonError::into_inner);
        editor.set_helper(Some(input));
    }

    pub async fn read(&mut self, prompt: &str) -> Result<Typed> {
        self.read_on(prompt, String::new()).await
    }

    /// `begun` is already in the line. It reads on a thread of its own, so that the connections to
    /// the daemon stay served.
    pub async fn read_on(&mut self, prompt: &str, begun: String) -> Result<Typed> {
        let editor = self.editor.clone();
        let prompt = prompt.to_owned();
        let reading = tokio::task::spawn_blocking(move || {
            editor
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .readline_with_initial(&prompt, (&begun, ""))
        });
        let read = tokio::select! {
            read = reading => read.map_err(io::Error::other)?,
            // At a terminal, the editor takes Ctrl-C as a key.
            _ = tokio::signal::ctrl_c(), if !io::stdin().is_terminal() => return Ok(Typed::Interrupt),
        };
        match read {
            Ok(line) => Ok(Typed::Line(line.trim().into())),
            Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(error) => Err(error.into()),
        }
    }

    /// A line without editing keys or history. Unlike [`Self::read`], it can be given up at a
    /// terminal.
    pub async fn answer(&mut self, prompt: &str) -> Result<Typed> {
        if !io::stdin().is_terminal() {
            return self.read(prompt).await;
        }
        let mut interrupts = signal(SignalKind::interrupt())?;
        write!(io::stderr(), "{prompt}")?;
        let line = tokio::select! {
            line = read_terminal() => line?,
            _ = interrupts.recv() => return Ok(Typed::Interrupt),
        };
        Ok(match line.is_empty() {
            true => Typed::End,
            false => Typed::Line(String::from_utf8_lossy(&line).trim().into()),
        })
    }

    /// What was typed before a question appeared must not answer it.
    pub fn discard_pending(&self) {
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
    }

    pub fn remember(&mut self, line: &str) {
        let mut editor = self.editor.lock().unwrap_or_else(PoisonError::into_inner);
        editor.add_history_entry(line).ok();
        // A history that cannot be saved is no reason to end a conversation.
        self.history
            .iter()
            .for_each(|file| drop(editor.append_history(file)));
    }
}

/// A whole line, or whatever keys there are if the terminal does not gather lines. Nothing is lost if
/// this is given up.
pub async fn read_terminal() -> Result<Vec<u8>> {
    let terminal = io::stdin().as_fd().try_clone_to_owned()?;
    pipe::Receiver::from_owned_fd_unchecked(terminal)?
        .readable()
        .await?;
    let mut bytes = [0; MAX_LINE_BYTES];
    let count = rustix::io::read(io::stdin(), &mut bytes).map_err(io::Error::from)?;
    Ok(bytes[..count].into())
}

impl From<ReadlineError> for Failure {
    fn from(error: ReadlineError) -> Self {
        Self::Error {
            cause: format!("cannot read from the terminal: {error}"),
            next_action: None,
        }
    }
}
