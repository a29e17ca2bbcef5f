//! `odinn tui`: what the daemon is doing, on one screen. It reads again when the audit moves, and
//! polls only for a daemon that is away.

mod board;
mod draw;
mod feed;
mod rows;

use std::io::{self, IsTerminal};

use odinn_proto::{Answers, replies::AnsweredApproval};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use self::board::{Action, Board, Input};
use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    output,
};

pub async fn run(daemon: &Daemon) -> Result {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::new(
            "the terminal UI needs a terminal",
            "`odinn status` prints JSON.",
        ));
    }
    // This may start the daemon, which may have something to say first.
    daemon.client().await?;
    let kinds = [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let [terminate, interrupt, hangup, quit] = kinds.map(signal);
    let mut terminate = terminate?;
    let mut interrupt = interrupt?;
    let mut hangup = hangup?;
    let mut quit = quit?;
    // It also has a panic restore the terminal.
    let mut terminal = ratatui::try_init()?;
    let outcome = tokio::select! {
        outcome = show(daemon, &mut terminal) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
        _ = quit.recv() => Ok(()),
    };
    ratatui::try_restore().ok();
    outcome
}

async fn show(daemon: &Daemon, terminal: &mut DefaultTerminal) -> Result {
    let (sender, mut input) = mpsc::channel(64);
    let keys = sender.clone();
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            let input = if let Event::Key(key) = event {
                Input::Key(key)
            } else {
                Input::Resized
            };
            if keys.blocking_send(input).is_err() {
                return;
            }
        }
        keys.blocking_send(Input::Closed).ok();
    });
    let showing = async {
        let mut board = Board::default();
        loop {
            if input.is_empty() {
                terminal.draw(|frame| draw::board(frame, &mut board))?;
            }
            match input
                .recv()
                .await
                .map_or(Some(Action::Quit), |input| board.take(input))
            {
                Some(Action::Quit) => return Ok(()),
                Some(Action::Answer { id, approved }) => {
                    answer(daemon, id, approved, sender.clone()).await?
                }
                None => {}
            }
        }
    };
    tokio::select! {
        outcome = showing => outcome,
        never = feed::follow(daemon, &sender) => never,
    }
}

/// An approved command may run for minutes, so its end comes as input.
async fn answer(daemon: &Daemon, id: String, approved: bool, input: mpsc::Sender<Input>) -> Result {
    let connection = daemon.find().await?;
    tokio::spawn(async move {
        let Some(connection) = connection else {
            return drop(
                input
                    .send(Input::Said("Not sent: Odinn is not running.".into()))
                    .await,
            );
        };
        let said = match connection
            .work()
            .answer_approvals(Answers {
                ids: vec![id],
                approved,
                ..Answers::default()
            })
            .await
        {
            Ok(reply) => in_words(
                &output::read::<Vec<_>>(&reply).unwrap_or_default(),
                approved,
            ),
            Err(status) => status.message().into(),
        };
        input.send(Input::Said(said)).await.ok();
    });
    Ok(())
}

fn in_words(answers: &[AnsweredApproval], approved: bool) -> String {
    let say = |AnsweredApproval { tool, error, .. }: &AnsweredApproval| match error {
        Some(error) => format!("{tool} failed: {error}"),
        None if approved => format!("Approved {tool}"),
        None => format!("Denied {tool}"),
    };
    answers.iter().map(say).collect()
}
