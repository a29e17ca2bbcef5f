//! What the running channels have said of themselves.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use odinn_core::{clock::Time, error::Error};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    Stopped,
    /// Its credential is missing or refused. It starts again when that or the configuration
    /// changes.
    Failed,
    #[default]
    Starting,
    Connected,
    /// It is trying again.
    Degraded,
}

#[derive(Default)]
pub struct ChannelBoard(Mutex<HashMap<String, ChannelHealth>>);

#[derive(Clone, Default)]
pub struct ChannelHealth {
    pub state: ChannelState,
    pub error: Option<Error>,
    pub connected_at: Option<Time>,
    pub last_event_at: Option<Time>,
    pub reconnect_attempts: u32,
    /// The service keeps most of what is said in a group from it.
    pub has_privacy_mode: bool,
}

impl ChannelBoard {
    pub fn restart(&self, name: &str) {
        self.all().remove(name);
    }

    pub fn note(&self, name: &str, state: ChannelState, error: Option<Error>) {
        let mut all = self.all();
        let health = all.entry(name.into()).or_default();
        if state == ChannelState::Connected && health.state != state {
            health.connected_at = Some(Time::now());
        }
        health.reconnect_attempts = if state == ChannelState::Degraded {
            health.reconnect_attempts + 1
        } else {
            0
        };
        health.state = state;
        health.error = error;
    }

    pub fn note_privacy_mode(&self, name: &str, is_on: bool) {
        self.all().entry(name.into()).or_default().has_privacy_mode = is_on;
    }

    pub fn heard(&self, name: &str) {
        self.all().entry(name.into()).or_default().last_event_at = Some(Time::now());
    }

    pub fn health(&self, name: &str) -> ChannelHealth {
        self.all().get(name).cloned().unwrap_or_default()
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, ChannelHealth>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
