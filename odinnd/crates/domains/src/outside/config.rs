//! The `integrations` section.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use odinn_core::{
    config::Section,
    error::{Error, Result},
    net,
    secrets::CredentialName,
    text,
};
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Integrations {
    pub github: GitHub,
    pub microsoft_graph: Graph,
    pub remote_node: Nodes,
    pub node_responder: Option<Responder>,
    pub searxng: Searxng,
    pub computer: Computer,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GitHub {
    pub enabled: bool,
    token_env: CredentialName,
    pub repositories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Graph {
    pub enabled: bool,
    token_env: CredentialName,
    account_id: String,
    resources: Vec<Resource>,
    /// A scheduled `agent.run` may read it.
    pub allow_schedules: bool,
    /// Of the app under which `login` has signed in. Without one, the token is the operator's.
    pub client_id: String,
    pub tenant: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Resource {
    Email,
    Calendar,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nodes {
    pub enabled: bool,
    pub nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Node {
    pub node_id: String,
    pub origin: String,
    pub addresses: Vec<IpAddr>,
    pub token_env: CredentialName,
    /// In place of the system's authorities.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Responder {
    #[serde(default)]
    pub enabled: bool,
    pub node_id: String,
    pub listen: SocketAddr,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub token_env: CredentialName,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Searxng {
    pub enabled: bool,
    pub url: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Computer {
    pub enabled: bool,
    #[serde(rename = "backend")]
    _backend: Backend,
    node_id: Option<String>,
    display_id: Option<String>,
}

#[derive(Default, Deserialize)]
enum Backend {
    #[default]
    #[serde(rename = "macos-local")]
    MacosLocal,
}

#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "DesktopTarget")]
pub struct Target {
    node_id: String,
    display_id: String,
}

impl GitHub {
    pub fn token_env(&self) -> &str {
        if self.token_env.is_empty() {
            "ODINN_GITHUB_TOKEN"
        } else {
            &self.token_env
        }
    }
}

impl Graph {
    /// As an account's id, whoever has signed in.
    pub const ME: &str = "me";

    pub fn token_env(&self) -> &str {
        if self.token_env.is_empty() {
            "ODINN_MICROSOFT_GRAPH_TOKEN"
        } else {
            &self.token_env
        }
    }

    pub fn account_id(&self) -> String {
        self.account_id.to_lowercase()
    }

    pub fn has_email(&self) -> bool {
        self.enabled && self.resources.contains(&Resource::Email)
    }

    pub fn has_calendar(&self) -> bool {
        self.enabled && self.resources.contains(&Resource::Calendar)
    }
}

impl Computer {
    pub fn target(&self) -> Target {
        let node_id = self.node_id.as_deref().unwrap_or("local-macos").into();
        Target {
            node_id,
            display_id: self.display_id.as_deref().unwrap_or("main").into(),
        }
    }
}

impl Target {
    /// From 1, which is the main one.
    pub fn display(&self) -> Option<u8> {
        (1..=16).find(|number| {
            self.display_id == format!("display-{number}") || self.display_id == "main"
        })
    }
}

impl Integrations {
    pub fn responder(&self) -> Option<&Responder> {
        self.node_responder
            .as_ref()
            .filter(|responder| responder.enabled)
    }
}

fn is_node_id(id: &str) -> bool {
    text::is_name(id, "._-", 1..=64) && id.to_lowercase() == id
}

fn is_repository(repository: &str) -> bool {
    let is_made_of = |part: &str, punctuation: &str, most: usize| {
        text::is_name(&format!("a{part}"), punctuation, 2..=most + 1)
    };
    repository.split_once('/').is_some_and(|(owner, name)| {
        is_made_of(owner, "-", 39)
            && is_made_of(name, "._-", 100)
            && !matches!(name, "." | "..")
            && !name.to_lowercase().ends_with(".git")
    })
}

fn are_distinct<T: Ord>(items: impl ExactSizeIterator<Item = T>) -> bool {
    items.len() == items.collect::<BTreeSet<_>>().len()
}

fn require(holds: bool, field: &str, expected: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::invalid_field(
            &format!("integrations.{field}"),
            format_args!("expected {expected}"),
        ))
    }
}

const NODE_ID: &str = "up to 64 small letters, digits and . _ -";

impl Section for Integrations {
    const KEY: &str = "integrations";

    fn check(&self) -> Result<()> {
        let Self {
            github,
            microsoft_graph: graph,
            remote_node,
            node_responder,
            searxng,
            computer,
        } = self;
        let repositories = &github.repositories;
        let are_named_well = repositories.iter().all(|one| is_repository(one))
            && are_distinct(repositories.iter().map(|one| one.to_lowercase()));
        require(
            are_named_well && (usize::from(github.enabled)..=64).contains(&repositories.len()),
            "github.repositories",
            "1 to 64 distinct owner/name",
        )?;

        let is_guid =
            graph.account_id.len() == 36 && uuid::Uuid::try_parse(&graph.account_id).is_ok();
        require(
            is_guid
                || graph.account_id == Graph::ME
                || !graph.enabled && graph.account_id.is_empty(),
            "microsoftGraph.accountId",
            "the user's object id, a GUID",
        )?;
        require(
            !graph.enabled || !graph.resources.is_empty(),
            "microsoftGraph.resources",
            "email, calendar or both",
        )?;

        require(
            graph.tenant.is_empty() || text::is_name(&graph.tenant, ".-", 1..=253),
            "microsoftGraph.tenant",
            "a tenant's id or domain",
        )?;
        let nodes = &remote_node.nodes;
        let are_few = (usize::from(remote_node.enabled)..=32).contains(&nodes.len());
        require(
            are_few && are_distinct(nodes.iter().map(|node| &node.node_id)),
            "remoteNode.nodes",
            "1 to 32 nodes with distinct ids",
        )?;
        nodes
            .iter()
            .enumerate()
            .try_for_each(|(index, node)| node.check(&format!("remoteNode.nodes[{index}]")))?;

        if let Some(Responder {
            node_id,
            cert_file,
            key_file,
            token_env,
            ..
        }) = node_responder
        {
            require(is_node_id(node_id), "nodeResponder.nodeId", NODE_ID)?;
            require(
                cert_file.is_absolute() && key_file.is_absolute(),
                "nodeResponder",
                "absolute paths",
            )?;
            require(
                !token_env.is_empty(),
                "nodeResponder.tokenEnv",
                "a variable's name",
            )?;
        }
        let is_url = Url::parse(&searxng.url)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !net::has_user(&url));
        require(
            is_url || !searxng.enabled && searxng.url.is_empty(),
            "searxng.url",
            "an http:// or https:// URL",
        )?;
        require(
            is_node_id(&computer.target().node_id),
            "computer.nodeId",
            NODE_ID,
        )?;
        require(
            computer.target().display().is_some(),
            "computer.displayId",
            "main, or display-1 to display-16",
        )
    }
}

impl Node {
    fn check(&self, key: &str) -> Result<()> {
        let require = |holds, field, expected| require(holds, &format!("{key}.{field}"), expected);
        let is_bare = |url: &Url| {
            url.scheme() == "https"
                && !net::has_user(url)
                && !self.origin["https://".len()..].contains(['/', '?', '#'])
        };
        let origin = self
            .origin
            .starts_with("https://")
            .then(|| Url::parse(&self.origin).ok())
            .flatten()
            .filter(is_bare);
        let literal = origin.as_ref().and_then(|url| {
            url.host_str()?
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .ok()
        });
        require(is_node_id(&self.node_id), "nodeId", NODE_ID)?;
        require(
            origin.is_some(),
            "origin",
            "https://host or https://host:port, and nothing more",
        )?;
        require(
            (1..=8).contains(&self.addresses.len()) && are_distinct(self.addresses.iter()),
            "addresses",
            "1 to 8 distinct IP addresses",
        )?;
        require(
            literal.is_none_or(|address| self.addresses.contains(&address)),
            "addresses",
            "the origin's own address among them",
        )?;
        require(!self.token_env.is_empty(), "tokenEnv", "a variable's name")?;
        require(
            self.ca_file.as_ref().is_none_or(|file| file.is_absolute()),
            "caFile",
            "an absolute path",
        )
    }
}
