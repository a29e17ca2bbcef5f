//! The outside world: the web, GitHub, Microsoft 365, other nodes and the desktop.
//!
//! All that comes from here is untrusted. An error's message is Odinn's own words, and nothing that a
//! remote service sent is ever part of one.

mod config;
pub mod desktop;
pub mod github;
pub mod graph;
pub mod node;
mod remote;
mod report;
pub mod web;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Semaphore;

pub use self::config::{Integrations, Responder};
use self::desktop::Desktop;
use self::remote::Service;
pub use self::report::Health;
use crate::config::Settings;
use crate::net::Outbound;
use crate::secrets::Secrets;

/// What lasts from one call to the next.
pub struct World {
    outbound: Outbound,
    web_slots: Semaphore,
    github: Service,
    graph: Service,
    nodes: Service,
    node_calls: Mutex<HashMap<String, usize>>,
    pub desktop: Desktop,
}

/// What one call works with.
pub struct Errand {
    pub world: Arc<World>,
    pub settings: Arc<Settings>,
    pub secrets: Arc<Secrets>,
}

impl World {
    pub fn new(outbound: Outbound, desktop: Desktop) -> Self {
        let [github, graph, nodes] = ["GitHub", "Microsoft Graph", "the node"].map(Service::named);
        Self {
            outbound,
            web_slots: Semaphore::new(8),
            github,
            graph,
            nodes,
            node_calls: Mutex::default(),
            desktop,
        }
    }

    /// How often the node was called before, so that its addresses take turns.
    fn next_turn_of(&self, node_id: &str) -> usize {
        let mut calls = self.node_calls.lock().unwrap_or_else(PoisonError::into_inner);
        *calls.entry(node_id.into()).and_modify(|count| *count += 1).or_default()
    }

    pub fn system() -> Self {
        Self::new(Outbound::system(), Desktop::system())
    }
}

impl Errand {
    fn config(&self) -> &Integrations {
        self.settings.get()
    }
}
