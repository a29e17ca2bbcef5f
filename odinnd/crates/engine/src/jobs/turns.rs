//! A turn of a chat that belongs to the daemon. Callers come and go, and each is told all of it from
//! its start.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::{Stream, StreamExt, stream};
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    json,
};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Jobs;
use crate::runs::{Attempt, Happening, Observer, Request, RunId};

const MAX_TURNS: usize = 32;

/// An event's name and its data, or the failure that has ended the turn.
pub type Frame = Result<(&'static str, String)>;

/// Those under way, by session.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Turn>>);

#[derive(Clone)]
struct Turn {
    /// It closes when the turn ends.
    frames: watch::Receiver<Vec<Frame>>,
    audience: TaskTracker,
    cancel: CancellationToken,
}

impl Turns {
    /// It is empty if the session has no turn.
    pub fn follow(&self, session_id: &str) -> impl Stream<Item = Frame> + Send + use<> {
        stream::iter(self.all().get(session_id).map(Turn::follow)).flatten()
    }

    /// Says whether the session had a turn.
    pub fn stop(&self, session_id: &str) -> bool {
        self.all()
            .get(session_id)
            .inspect(|turn| turn.cancel.cancel())
            .is_some()
    }

    fn add(&self, session_id: &str, turn: &Turn) -> Result<()> {
        let mut all = self.all();
        if all.contains_key(session_id) {
            return Err(Error::conflict("an answer is under way in this session")
                .hint("Wait for it, or stop it."));
        }
        if all.len() >= MAX_TURNS {
            return Err(Error::new(
                Kind::Busy,
                format!("{MAX_TURNS} answers are under way already"),
            )
            .hint("Wait for one of them, or stop it."));
        }
        all.insert(session_id.into(), turn.clone());
        Ok(())
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Turn>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn {
    fn follow(&self) -> impl Stream<Item = Frame> + Send + use<> {
        let seat = self.audience.token();
        stream::unfold(
            (self.frames.clone(), 0, seat),
            |(mut frames, told, seat)| async move {
                let frame = frames.wait_for(|frames| frames.len() > told).await.ok()?[told].clone();
                Some((frame, (frames, told + 1, seat)))
            },
        )
    }
}

impl Jobs {
    /// Gives the turn to follow. Dropping that stream leaves the turn to go on.
    pub fn start_turn(
        self: &Arc<Self>,
        session_id: String,
        mut request: Request,
    ) -> Result<impl Stream<Item = Frame> + Send + use<>> {
        let id = RunId::generate();
        let heading =
            json!({"runId": id, "prompt": request.input.get("prompt"), "startedAt": Time::now()});
        let (log, frames) = watch::channel(vec![Ok(("turn", json::to_string(&heading)))]);
        let turn = Turn {
            frames,
            audience: TaskTracker::new(),
            cancel: self.executor.new_cancel_token(),
        };
        self.turns.add(&session_id, &turn)?;
        let following = turn.follow();

        request.caller.is_detached = true;
        let (observer, mut happenings) = Observer::listening(turn.cancel.clone());
        self.start_observed(Attempt {
            observer: observer.relayed_to(turn.audience),
            ..Attempt::first(id, request, turn.cancel)
        });
        let jobs = self.clone();
        self.executor.spawn(async move {
            let mut last = None;
            while last.is_none()
                && let Some(happening) = happenings.recv().await
            {
                match happening {
                    Happening::News(_) => log.send_modify(|frames| frames.push(happening.encode())),
                    Happening::Ended(_) => last = Some(happening.encode()),
                }
            }
            // First, so that whoever hears of the end can start the next.
            jobs.turns.all().remove(&session_id);
            log.send_modify(|frames| frames.push(last.unwrap_or_else(|| Err(Error::cancelled()))));
        });
        Ok(following)
    }
}
