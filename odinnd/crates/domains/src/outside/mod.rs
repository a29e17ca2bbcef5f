//! The outside world: the web, GitHub, mail, calendars, other nodes and the desktop.
//!
//! All that comes from here is untrusted. An error's message is Odinn's own words, and nothing that
//! a remote service sent is ever part of one.

pub mod accounts;
pub mod calendar;
mod config;
pub mod desktop;
pub mod github;
pub mod graph;
pub mod mail;
pub mod node;
mod remote;
mod report;
pub mod web;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use odinn_core::{config::Settings, net::Outbound, secrets::Secrets};
use odinn_documents::Opener;
use tokio::sync::Semaphore;

pub use self::{
    config::{Integrations, Responder},
    report::Health,
};
use self::{desktop::Desktop, remote::Service};

/// What lasts from one call to the next.
pub struct World {
    outbound: Outbound,
    web_slots: Arc<Semaphore>,
    github: Service,
    graph: Service,
    pub graph_sign_in: graph::sign_in::SignIn,
    pub faults: accounts::Faults,
    /// With how often each was called.
    nodes: Mutex<HashMap<String, (Arc<Service>, usize)>>,
    pub desktop: Desktop,
    pub opener: Opener,
}

/// What one call works with.
#[derive(Clone)]
pub struct RemoteContext {
    pub world: Arc<World>,
    pub settings: Arc<Settings>,
    pub secrets: Arc<Secrets>,
    /// A schedule has led to it.
    pub is_scheduled: bool,
}

impl World {
    pub fn new(outbound: Outbound, desktop: Desktop, opener: Opener) -> Self {
        let [github, graph] = ["GitHub", "Microsoft Graph"].map(Service::named);
        Self {
            outbound,
            web_slots: Arc::new(Semaphore::new(8)),
            github,
            graph,
            graph_sign_in: Default::default(),
            faults: Default::default(),
            nodes: Mutex::default(),
            desktop,
            opener,
        }
    }

    /// Says too how often the node was called before, so that its addresses take turns.
    fn next_turn_of(&self, node_id: &str) -> (Arc<Service>, usize) {
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        let node = nodes
            .entry(node_id.into())
            .and_modify(|(_, calls)| *calls += 1);
        node.or_insert_with(|| (Arc::new(Service::named("the node")), 0))
            .clone()
    }

    pub fn outbound(&self) -> &Outbound {
        &self.outbound
    }

    pub fn system() -> Self {
        Self::new(
            Outbound::system(),
            Desktop::system(),
            Opener::by_this_program(),
        )
    }
}

impl RemoteContext {
    fn config(&self) -> &Integrations {
        self.settings.get()
    }
}
