//! `tool.search`: finding a few among thousands of tools, by the words of their names and
//! descriptions.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use odinn_assistant::agent::SEARCH;
use odinn_core::{
    json::Text,
    text::{self, words},
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Policy},
    runs::{Call, Offer, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RECORD, SWITCH, Servers, lock};

/// So many are given whole, and as many again by name.
const MAX_FOUND: usize = 5;
/// How many times more a word counts in a name than in a description.
const NAME_WEIGHT: f32 = 3.0;
/// A description says early on what its tool is for.
const INDEXED_CHARS: usize = 1000;

/// By server.
#[derive(Default)]
pub struct Index(Mutex<BTreeMap<String, Vec<Entry>>>);

struct Entry {
    tool: &'static Tool,
    name: Terms,
    description: Terms,
}

/// Sorted hashes, since the terms themselves would take ten times the memory.
struct Terms(Box<[u32]>);

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What the tool should do, in a few English words.
    query: Text<1000>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FoundTools")]
struct Found {
    /// The best matches, each with its name, description and parameters.
    tools: Vec<Value>,
    /// The names of the next best.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<&'static str>,
    /// How many match in all.
    total: usize,
    /// The names of the servers, if nothing matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    servers: Vec<String>,
}

pub fn tool(servers: &Arc<Servers>) -> Tool {
    let description = "Finds more tools, among those of the owner's MCP servers, and says what they take. \
        Use it when no tool here fits.";
    let declaration = Declaration {
        // The owner has accepted each definition, as if it were in the list of tools.
        content: Content::Plain,
        switch: SWITCH,
        ..Declaration::reading(SEARCH, description, &[Capability::MCP_INVOKE])
    };
    let servers = servers.clone();
    let search = move |call: Call, Search { query }| {
        std::future::ready(Ok(servers.index.search(&query, call.settings.get())))
    };
    Tool::reading(declaration, RECORD, search).offered(Offer::of(&["query"]).on_request())
}

impl Index {
    pub fn set(&self, server: &str, tools: &[&'static Tool]) {
        let offered = tools.iter().filter(|tool| tool.offer.is_some());
        let entries = Vec::from_iter(offered.map(|&tool| {
            let Declaration {
                name, description, ..
            } = tool.declaration;
            Entry {
                tool,
                name: Terms::of(&words::of_name(name.trim_start_matches("mcp."))),
                description: Terms::of(text::first_chars(description, INDEXED_CHARS)),
            }
        }));
        let mut servers = lock(&self.0);
        if entries.is_empty() {
            servers.remove(server);
        } else {
            servers.insert(server.into(), entries);
        }
    }

    fn search(&self, query: &str, policy: &Policy) -> Found {
        let servers = lock(&self.0);
        let entries = Vec::from_iter(servers.values().flatten());
        let mut scores = vec![0.0; entries.len()];
        let asked = words::query(&words::of_name(query));
        for term in asked
            .iter()
            .flat_map(|word| &word.terms)
            .map(|term| hash(term))
        {
            let weights = Vec::from_iter(entries.iter().map(|entry| entry.weight_of(term)));
            let holders = weights.iter().filter(|weight| **weight > 0.0).count();
            let rarity = (1.0 + entries.len() as f32 / holders.max(1) as f32).ln();
            for (score, weight) in scores.iter_mut().zip(weights) {
                *score += weight * rarity;
            }
        }

        let mut matches = Vec::from_iter(
            entries
                .into_iter()
                .zip(scores)
                .filter(|(_, score)| *score > 0.0),
        );
        // Of two that match alike, the shorter name has less to do with anything else.
        matches.sort_by(|(one, its), (other, others)| {
            others
                .total_cmp(its)
                .then(one.name.0.len().cmp(&other.name.0.len()))
        });
        let mut best = matches
            .iter()
            .map(|(entry, _)| entry.tool)
            .filter(|tool| policy.permits(tool.declaration).is_ok());
        let tools = Vec::from_iter(
            best.by_ref()
                .take(MAX_FOUND)
                .filter_map(|tool| Some(tool.signature()?["function"].clone())),
        );
        Found {
            others: best
                .take(MAX_FOUND)
                .map(|tool| tool.declaration.name)
                .collect(),
            total: matches.len(),
            servers: servers
                .keys()
                .filter(|_| tools.is_empty())
                .cloned()
                .collect(),
            tools,
        }
    }
}

impl Entry {
    fn weight_of(&self, term: u32) -> f32 {
        let count = |terms: &Terms| f32::from(terms.0.binary_search(&term).is_ok());
        NAME_WEIGHT * count(&self.name) + count(&self.description)
    }
}

impl Terms {
    fn of(text: &str) -> Self {
        let mut hashes = Vec::from_iter(words::terms(text).iter().map(|term| hash(term)));
        hashes.sort_unstable();
        hashes.dedup();
        Self(hashes.into())
    }
}

fn hash(term: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    term.hash(&mut hasher);
    hasher.finish() as u32
}
