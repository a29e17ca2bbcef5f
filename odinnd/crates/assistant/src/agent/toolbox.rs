//! The tools that one run offers its model.
//!
//! When other programs have added too many to list, the model gets one tool to find them and one
//! to call them. What it finds is a result like any other, so the list of tools never changes.

use std::sync::LazyLock;

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::models::{BYTES_PER_TOKEN, ToolCall, wire_name};
use odinn_engine::{
    gate::Policy,
    runs::{Call, Registry, Tool},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const SEARCH: &str = "tool.search";
/// No tool of the registry, but a way to name one.
const CALL: &str = "tool.call";
const MAX_LISTED_FOREIGN: usize = 48;
/// Other programs' tools are listed only while they take no more of a context than one part in so
/// many.
const FOREIGN_SHARE: usize = 6;

static CALL_SIGNATURE: LazyLock<Value> = LazyLock::new(|| {
    let parameters = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    });
    let description = "Calls a tool that tool_search has found.";
    json!({
        "type": "function",
        "function": {"name": CALL, "description": description, "parameters": parameters},
    })
});

/// The tool and the input that a model's call stands for.
pub fn meant<'a>(
    registry: &'a Registry,
    name: &str,
    mut input: Object,
) -> Result<(&'a Tool, Object)> {
    if name != CALL && name != wire_name(CALL) {
        return Ok((registry.meant_by(name)?, input));
    }
    let tool = registry.meant_by(
        input
            .get("name")
            .and_then(Value::as_str)
            .unwrap_or_default(),
    )?;
    // A session knows what it may keep of Odinn's own tools by their names.
    if !tool.declaration.is_foreign() {
        return Err(Error::invalid("call that tool itself"));
    }
    let arguments = match input.shift_remove("arguments") {
        Some(Value::String(text)) => json::parse_body(text.as_bytes())?,
        None | Some(Value::Null) => Object::new(),
        Some(fields) => json::decode_field("arguments", &fields)?,
    };
    Ok((tool, arguments))
}

pub fn tool_of<'a>(registry: &'a Registry, call: &ToolCall) -> Option<&'a Tool> {
    let direct = registry.get(&call.name).ok();
    direct.or_else(|| {
        Some(
            meant(registry, &call.name, call.input().unwrap_or_default())
                .ok()?
                .0,
        )
    })
}

#[derive(Default, Serialize, Deserialize)]
pub struct Toolbox(Vec<String>);

impl Toolbox {
    /// Those that are meant for a model and that policy allows, or only the `wanted` among them.
    pub fn pack(call: &Call, wanted: Option<&[String]>, context_tokens: usize) -> Result<Self> {
        let registry = &call.executor.registry;
        let policy = call.settings.get::<Policy>();
        let is_offered = |name: &str| registry.get(name).is_ok_and(|tool| tool.offer.is_some());
        if let Some(stray) = wanted.into_iter().flatten().find(|name| !is_offered(name)) {
            let reason = format_args!("{stray} is not a tool that a model may call");
            return Err(Error::invalid_field("tools", reason)
                .hint("`odinn tools` marks those with forModels."));
        }
        let is_wanted = |tool: &&Tool| match wanted {
            Some(wanted) => wanted.iter().any(|name| name == tool.declaration.name),
            None => tool.offer.is_some_and(|offer| !offer.is_on_request),
        };
        let allowed = registry
            .declarations()
            .into_iter()
            .filter(|tool| {
                call.caller.schedule.is_none() || tool.is_for_scheduled_models(&call.settings)
            })
            .filter_map(|tool| registry.get(tool.name).ok())
            .filter(|tool| tool.is_offered(call.draft.is_some()) && is_wanted(tool))
            .filter(|tool| policy.permits(tool.declaration).is_ok());

        let mut names = Vec::new();
        let mut foreign = Vec::new();
        let mut foreign_bytes = 0;
        // The built-in ones come first.
        for tool in allowed {
            let name = tool.declaration.name.to_owned();
            if wanted.is_some() || !tool.declaration.is_foreign() {
                names.push(name);
                continue;
            }
            foreign.push(name);
            foreign_bytes += json::size(&tool.signature());
            if foreign.len() > MAX_LISTED_FOREIGN
                || foreign_bytes > context_tokens * BYTES_PER_TOKEN / FOREIGN_SHARE
            {
                foreign = Vec::from_iter(call.may_use(SEARCH).then(|| SEARCH.into()));
                break;
            }
        }
        names.extend(foreign);
        Ok(Self(names))
    }

    pub fn leave_out(&mut self, name: &str) {
        self.0.retain(|held| held != name);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As the model knows them.
    pub fn wire_names(&self, registry: &Registry) -> Vec<String> {
        self.listed(registry)
            .map(|tool| wire_name(tool.declaration.name))
            .collect()
    }

    pub fn holds(&self, name: &str) -> bool {
        self.0.iter().any(|held| held == name)
    }

    /// Whether the model may call it, listed or not.
    pub fn offers(&self, tool: &Tool) -> bool {
        let is_findable =
            tool.declaration.is_foreign() && tool.offer.is_some() && self.holds(SEARCH);
        is_findable || self.holds(tool.declaration.name)
    }

    pub fn signatures<'a>(&self, registry: &'a Registry) -> Vec<&'a Value> {
        let call = self.holds(SEARCH).then(|| &*CALL_SIGNATURE);
        self.listed(registry)
            .filter_map(Tool::signature)
            .chain(call)
            .collect()
    }

    /// For the system prompt: a line for each of the everyday tools.
    pub fn guidance(&self, registry: &Registry) -> String {
        let line = |tool: &Tool| {
            Some(format!(
                "\n- To {}: {}",
                tool.offer?.everyday?.1,
                wire_name(tool.declaration.name)
            ))
        };
        self.listed(registry).filter_map(line).collect()
    }

    fn listed<'a>(&self, registry: &'a Registry) -> impl Iterator<Item = &'a Tool> {
        let has_twin_here = |tool: &Tool| {
            tool.offer
                .and_then(|offer| offer.twin)
                .is_some_and(|twin| self.holds(twin))
        };
        let held = self.0.iter().filter_map(|name| registry.get(name).ok());
        let mut tools: Vec<_> = held.filter(|tool| !has_twin_here(tool)).collect();
        tools.sort_by_key(|tool| {
            tool.offer
                .and_then(|offer| offer.everyday)
                .map_or(u8::MAX, |(place, _)| place)
        });
        tools.into_iter()
    }
}
