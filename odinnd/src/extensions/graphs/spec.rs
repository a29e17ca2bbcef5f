//! A graph as it is submitted, and all that must be so of it before a job exists. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use odinn_core::{
    digest,
    error::{Error, Result},
    json::{self, Bounded, Text},
    text,
};
use odinn_domains::records::Label;
use odinn_engine::{
    gate::{Capabilities, Capability},
    runs::Registry,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

const MAX_ITEMS: usize = 8;
const MAX_DOCUMENT_BYTES: usize = 32 << 10;
const MAX_INPUT_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const RUNNER: &str = "registry:agent-runner.v1";

/// They only read.
const TOOLS: [&str; 15] = [
    "job.healthcheck",
    "text.echo",
    "web.fetch",
    "web.search",
    "workspace.diff",
    "workspace.list",
    "workspace.read",
    "workspace.readText",
    "workspace.search",
    "workspace.stat",
    "memory.browse",
    "memory.curate",
    "memory.open",
    "memory.recall",
    "memory.search",
];

/// What running any agent takes.
pub const TO_RUN: [Capability; 2] = [Capability::AGENT_DELEGATE, Capability::NETWORK_ACCESS];

type Milliseconds = Bounded<1, 300_000, 300_000>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Delegation {
    principal_namespace: Name,
    /// 1 to 8, as a list or as a string of JSON.
    manifests: Value,
    /// With 1 to 8 nodes, as an object or as a string of JSON.
    graph: Value,
    /// By each node's `inputRef`.
    inputs: BTreeMap<String, ChildInput>,
    /// As many as there are nodes by default, up to 4.
    max_concurrency: Option<Bounded<1, 4, 4>>,
    #[serde(default)]
    max_run_ms: Milliseconds,
}

/// A letter or digit, then up to 63 letters, digits and `. _ : -`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(rename = "GraphName")]
struct Name(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Manifest {
    #[serde(rename = "schemaVersion")]
    _schema_version: Bounded<1, 1, 1>,
    id: Name,
    #[serde(rename = "revision")]
    _revision: Bounded<1, { u32::MAX as usize }, 1>,
    registry_ref: String,
    requested_tools: Vec<String>,
    requested_capabilities: Capabilities,
    max_children: Bounded<1, 8, 8>,
    default_timeout_ms: Milliseconds,
    manifest_digest: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Graph {
    #[serde(rename = "schemaVersion")]
    _schema_version: Bounded<1, 1, 1>,
    #[serde(rename = "id")]
    _id: Name,
    nodes: Vec<WrittenNode>,
    graph_digest: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenNode {
    id: Name,
    manifest_id: Name,
    manifest_digest: Option<String>,
    input_ref: Name,
    result_ref: Name,
    #[serde(default)]
    depends_on: BTreeSet<Name>,
    timeout_ms: Option<Milliseconds>,
}

/// It has `prompt` or `messages`, and takes up to 256 KiB.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ChildInput {
    prompt: Option<String>,
    /// 1 to 32, of 64 KiB each.
    #[serde(default)]
    messages: Vec<Said>,
    model: Option<Text<512>>,
    #[serde(default)]
    max_turns: Bounded<1, 4, 4>,
    max_tokens: Option<Bounded<1, 4096, 4096>>,
    session_id: Option<Label>,
    project_id: Option<Label>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Said {
    role: odinn_domains::models::Role,
    content: String,
}

/// A graph that could run.
pub struct Checked {
    pub principal: String,
    /// In the order of their ids.
    pub nodes: Vec<Node>,
    pub max_concurrency: usize,
    pub max_run_ms: usize,
    /// The digest and size of each.
    pub graph: (String, usize),
    pub manifests: (String, usize),
}

pub struct Node {
    pub id: String,
    pub manifest_id: String,
    pub manifest_digest: String,
    pub input_ref: String,
    pub result_ref: String,
    pub depends_on: Vec<String>,
    pub tools: Vec<String>,
    pub capabilities: Capabilities,
    pub timeout_ms: usize,
    pub input: ChildInput,
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_fit = text::is_name(&name, "._:-", 1..=64);
        is_fit
            .then_some(Self(name))
            .ok_or("expected a letter or digit, then up to 63 letters, digits and . _ : -")
    }
}

fn require(holds: bool, field: impl AsRef<str>, reason: impl std::fmt::Display) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::invalid_field(field.as_ref(), reason))
    }
}

/// Reads a part that may be a string of JSON, and gives its JSON too.
fn part<T: DeserializeOwned>(field: &str, given: Value) -> Result<(T, Value)> {
    require(
        json::size(&given) <= MAX_DOCUMENT_BYTES,
        field,
        "it is over 32 KiB",
    )?;
    let value = match given {
        Value::String(text) => {
            serde_json::from_str(&text).map_err(|error| Error::invalid_field(field, error))?
        }
        inline => inline,
    };
    Ok((json::decode_field(field, &value)?, value))
}

/// Of compact JSON with its keys, its lists and its nodes sorted, and without the field that would
/// hold the digest.
fn digest_of(value: &Value, own_field: &str) -> String {
    fn sort(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(sort),
            Value::Array(items) => {
                items.iter_mut().for_each(sort);
                items.sort_by_key(|item| item.get("id").unwrap_or(item).as_str().map(String::from));
            }
            _ => {}
        }
    }
    let mut value = value.clone();
    value.as_object_mut().map(|fields| fields.remove(own_field));
    sort(&mut value);
    digest::bare(json::canonical(&value))
}

impl Delegation {
    pub fn check(self, registry: &Registry, parent: &Capabilities) -> Result<Checked> {
        let (manifests, manifests_json) = part::<Vec<Manifest>>("manifests", self.manifests)?;
        let (
            Graph {
                nodes: written,
                graph_digest: claimed,
                ..
            },
            graph_json,
        ) = part("graph", self.graph)?;
        require(
            (1..=MAX_ITEMS).contains(&manifests.len()),
            "manifests",
            "expected 1 to 8",
        )?;
        require(
            (1..=MAX_ITEMS).contains(&written.len()),
            "graph.nodes",
            "expected 1 to 8",
        )?;
        let graph_digest = digest_of(&graph_json, "graphDigest");
        require(
            claimed.is_none_or(|claimed| claimed == graph_digest),
            "graph.graphDigest",
            "it is not the graph's",
        )?;

        let digests: Vec<_> = json::items(&manifests_json)
            .map(|manifest| digest_of(manifest, "manifestDigest"))
            .collect();
        check_manifests(&manifests, &digests, &written, registry, parent)?;
        check_inputs(&self.inputs, &written)?;
        let mut nodes = check_nodes(&written, &manifests, &digests, &self.inputs)?;
        nodes.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(Checked {
            principal: digest::labelled(self.principal_namespace.0),
            max_concurrency: self
                .max_concurrency
                .map_or(nodes.len().min(4), Bounded::get),
            max_run_ms: self.max_run_ms.get(),
            graph: (graph_digest, json::size(&graph_json)),
            manifests: (digest_of(&digests.into(), ""), json::size(&manifests_json)),
            nodes,
        })
    }
}

fn check_manifests(
    manifests: &[Manifest],
    digests: &[String],
    written: &[WrittenNode],
    registry: &Registry,
    parent: &Capabilities,
) -> Result<()> {
    for (index, manifest) in manifests.iter().enumerate() {
        let field = |name| format!("manifests[{index}].{name}");
        require(
            manifests[..index]
                .iter()
                .all(|earlier| earlier.id != manifest.id),
            field("id"),
            "it is taken",
        )?;
        require(
            written.iter().any(|node| node.manifest_id == manifest.id),
            field("id"),
            "no node uses it",
        )?;
        manifest.check(field, &digests[index], registry, parent)?;
    }
    Ok(())
}

fn check_inputs(inputs: &BTreeMap<String, ChildInput>, written: &[WrittenNode]) -> Result<()> {
    for (name, input) in inputs {
        let field = format!("inputs.{name}");
        require(
            written.iter().any(|node| node.input_ref.0 == *name),
            &field,
            "no node uses it",
        )?;
        input.check(&field)?;
    }

    Ok(())
}

fn check_nodes(
    written: &[WrittenNode],
    manifests: &[Manifest],
    digests: &[String],
    inputs: &BTreeMap<String, ChildInput>,
) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (index, node) in written.iter().enumerate() {
        let invalid = |name: &str, reason: &str| {
            Error::invalid_field(&format!("graph.nodes[{index}].{name}"), reason)
        };
        let found = manifests
            .iter()
            .zip(digests)
            .find(|(manifest, _)| manifest.id == node.manifest_id);
        let (manifest, digest) =
            found.ok_or_else(|| invalid("manifestId", "there is no such manifest"))?;
        let input = inputs
            .get(&node.input_ref.0)
            .filter(|_| node.input_ref.0.starts_with("input:"));
        let input = input
            .ok_or_else(|| invalid("inputRef", "expected input:…, with an entry in `inputs`"))?;
        if let Some((name, reason)) = node.fault(&written[..index], written, manifest, digest) {
            return Err(invalid(name, reason));
        }
        nodes.push(Node {
            id: node.id.0.clone(),
            manifest_id: manifest.id.0.clone(),
            manifest_digest: digest.clone(),
            input_ref: node.input_ref.0.clone(),
            result_ref: node.result_ref.0.clone(),
            depends_on: node.depends_on.iter().map(|name| name.0.clone()).collect(),
            tools: manifest.requested_tools.clone(),
            capabilities: manifest
                .requested_capabilities
                .iter()
                .chain(TO_RUN)
                .collect(),
            timeout_ms: node.timeout_ms.unwrap_or(manifest.default_timeout_ms).get(),
            input: input.clone(),
        });
    }
    if let Some(index) = first_in_a_cycle(&nodes) {
        return Err(Error::invalid_field(
            &format!("graph.nodes[{index}].dependsOn"),
            "it leads into a cycle",
        ));
    }
    Ok(nodes)
}

impl Manifest {
    fn check(
        &self,
        field: impl Fn(&'static str) -> String,
        digest: &str,
        registry: &Registry,
        parent: &Capabilities,
    ) -> Result<()> {
        require(
            self.registry_ref == RUNNER,
            field("registryRef"),
            format_args!("the only agent is {RUNNER}"),
        )?;
        require(
            self.manifest_digest
                .as_ref()
                .is_none_or(|claimed| claimed == digest),
            field("manifestDigest"),
            "it is not the manifest's",
        )?;
        let are_known = !self.requested_tools.is_empty()
            && self
                .requested_tools
                .iter()
                .all(|tool| TOOLS.contains(&&**tool));
        require(
            are_known,
            field("requestedTools"),
            format_args!("expected some of {}", TOOLS.join(", ")),
        )?;
        let declarations = self
            .requested_tools
            .iter()
            .filter_map(|tool| registry.declaration(tool));
        let needed: Capabilities = declarations
            .flat_map(|tool| tool.capabilities)
            .copied()
            .collect();
        let field = field("requestedCapabilities");
        require(
            self.requested_capabilities == needed,
            &field,
            format_args!("its tools need exactly {needed}"),
        )?;
        needed.within(parent).map_err(|more| {
            Error::invalid_field(&field, format_args!("the parent does not hold {more}"))
        })
    }
}

impl WrittenNode {
    /// The field at fault, and why.
    fn fault(
        &self,
        earlier: &[Self],
        all: &[Self],
        manifest: &Manifest,
        digest: &str,
    ) -> Option<(&'static str, &'static str)> {
        let is_result = ["result:", "artifact:"]
            .iter()
            .any(|start| self.result_ref.0.starts_with(start));
        let dependents = all
            .iter()
            .filter(|other| other.depends_on.contains(&self.id))
            .count();
        let faults = [
            (
                earlier.iter().any(|other| other.id == self.id),
                "id",
                "it is taken",
            ),
            (!is_result, "resultRef", "expected result:… or artifact:…"),
            (
                earlier
                    .iter()
                    .any(|other| other.result_ref == self.result_ref),
                "resultRef",
                "it is taken",
            ),
            (
                self.manifest_digest
                    .as_ref()
                    .is_some_and(|claimed| claimed != digest),
                "manifestDigest",
                "it is not the manifest's",
            ),
            (
                !self
                    .depends_on
                    .iter()
                    .all(|name| all.iter().any(|other| other.id == *name)),
                "dependsOn",
                "it names no node",
            ),
            (
                dependents > manifest.max_children.get(),
                "id",
                "more nodes depend on it than its manifest's maxChildren",
            ),
        ];
        faults
            .into_iter()
            .find_map(|(is_so, field, reason)| is_so.then_some((field, reason)))
    }
}

impl ChildInput {
    fn check(&self, field: &str) -> Result<()> {
        let has_prompt = self
            .prompt
            .as_ref()
            .is_some_and(|prompt| !prompt.trim().is_empty());
        require(
            has_prompt == self.messages.is_empty(),
            field,
            "expected `prompt` or `messages`, and not both",
        )?;
        let fit = self.messages.len() <= 32
            && self
                .messages
                .iter()
                .all(|said| said.content.len() <= MAX_MESSAGE_BYTES);
        require(
            fit,
            format!("{field}.messages"),
            "expected up to 32, of 64 KiB each",
        )?;
        require(
            json::size(self) <= MAX_INPUT_BYTES,
            field,
            "it is over 256 KiB",
        )
    }
}

/// The first node that could never start.
fn first_in_a_cycle(nodes: &[Node]) -> Option<usize> {
    let mut done = BTreeSet::new();
    while let Some(ready) = nodes
        .iter()
        .find(|node| !done.contains(&node.id) && node.depends_on.iter().all(|id| done.contains(id)))
    {
        done.insert(&ready.id);
    }
    nodes.iter().position(|node| !done.contains(&node.id))
}
