//! A server's prompts, which are commands in a chat: `/server:name words`.

use std::sync::Arc;

use odinn_assistant::agent::SERVER_PROMPT;
use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Safety},
    runs::{Call, Tool},
};
use rmcp::model::{GetPromptRequestParams, GetPromptResponse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    RECORD, SWITCH, Servers,
    connection::{Connection, MAX_PAGES, failed, wants_input},
    content,
    table::{self, Argument, Prompt},
};

const MAX_PROMPTS: usize = 256;

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    server: String,
    name: String,
    /// `NAME=VALUE`, or values in the prompt's order. The last takes the rest of the words.
    #[serde(default)]
    arguments: String,
}

#[derive(Serialize, JsonSchema)]
struct PromptText {
    text: String,
}

pub fn tool(servers: &Arc<Servers>) -> Tool {
    let declaration = Declaration {
        safety: Safety::REMOTE_READ,
        content: Content::PrivateAndUntrusted,
        switch: SWITCH,
        ..Declaration::reading(
            SERVER_PROMPT,
            "Gives the text of an MCP server's prompt.",
            &[Capability::MCP_INVOKE],
        )
    };
    let servers = servers.clone();
    Tool::reading(declaration, RECORD, move |call, wanted| {
        fetch(servers.clone(), call, wanted)
    })
}

/// None, for a server that does not give any.
pub async fn list(connection: &Connection) -> Vec<Prompt> {
    if !connection.offers(|capabilities| capabilities.prompts.is_some()) {
        return Vec::new();
    }
    let listed = connection
        .client
        .list_all_prompts_with_max_pages(MAX_PAGES)
        .await;
    let prompts = listed
        .into_iter()
        .flat_map(|listed| listed.items)
        .take(MAX_PROMPTS);
    prompts
        .filter_map(|prompt| serde_json::from_value(json::to_value(&prompt)).ok())
        .collect()
}

async fn fetch(servers: Arc<Servers>, call: Call, wanted: Wanted) -> Result<PromptText> {
    let server = table::get(&mut *call.executor.readers.acquire().await?, &wanted.server).await?;
    let prompt = server
        .prompts
        .iter()
        .find(|prompt| prompt.name == wanted.name);
    let prompt = prompt.ok_or_else(|| {
        Error::invalid("the MCP server has no such prompt")
            .about(&wanted.name)
            .hint("`odinn mcp prompts` lists them, as of the last `odinn mcp test`.")
    })?;
    let mut request = GetPromptRequestParams::new(&prompt.name);
    request.arguments = Some(prompt.read(&server.name, &wanted.arguments)?);

    let connection = servers.reach(&call.executor, &server).await?.connection;
    let getting = async {
        let reply = connection.client.get_prompt_once(request).await;
        reply.map_err(|error| failed("did not give the prompt", &error))
    };
    let GetPromptResponse::Complete(got) = call
        .executor
        .outbound
        .within(server.launch.patience(), getting)
        .await?
    else {
        return Err(wants_input());
    };
    let mut blocks = Vec::from_iter(
        got.messages
            .iter()
            .map(|message| json::to_value(&message.content)),
    );
    let pictures = content::open_files(&mut blocks, &call.executor.opener).await;
    let mut text = content::text_of(&blocks);
    if !pictures.is_empty() {
        text += "\n[A prompt's pictures are not shown.]";
    }
    Ok(PromptText { text })
}

impl Prompt {
    /// Such as `/git:review branch [focus]`.
    pub fn usage(&self, server: &str) -> String {
        let word = |Argument { name, required }: &Argument| match required {
            true => format!(" {name}"),
            false => format!(" [{name}]"),
        };
        format!(
            "/{server}:{}{}",
            self.name,
            String::from_iter(self.arguments.iter().map(word))
        )
    }

    fn read(&self, server: &str, typed: &str) -> Result<Object> {
        let mut given = Object::new();
        let mut words = Vec::new();
        let is_known =
            |(name, _): &(&str, &str)| self.arguments.iter().any(|known| known.name == *name);
        for word in typed.split_whitespace() {
            match word.split_once('=').filter(is_known) {
                Some((name, value)) => drop(given.insert(name.into(), value.into())),
                None => words.push(word),
            }
        }
        let open = Vec::from_iter(
            self.arguments
                .iter()
                .filter(|argument| !given.contains_key(&argument.name)),
        );
        for (place, argument) in open.iter().enumerate() {
            let end = if place + 1 == open.len() {
                words.len()
            } else {
                place + 1
            };
            match words.get(place..end).filter(|value| !value.is_empty()) {
                Some(value) => drop(given.insert(argument.name.clone(), value.join(" ").into())),
                None if argument.required => {
                    let error =
                        Error::invalid("the prompt lacks an argument").about(&argument.name);
                    return Err(error.hint(format!("Write `{}`.", self.usage(server))));
                }
                None => {}
            }
        }
        Ok(given)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_go_by_name_or_by_place() {
        let prompt = json!({"name": "p", "arguments": [{"name": "branch", "required": true}, {"name": "focus"}]});
        let prompt: Prompt = serde_json::from_value(prompt).unwrap();
        for (typed, expected) in [
            ("main", json!({"branch": "main"})),
            (
                "main a=b and c",
                json!({"branch": "main", "focus": "a=b and c"}),
            ),
            (
                "focus=speed my branch",
                json!({"branch": "my branch", "focus": "speed"}),
            ),
        ] {
            assert_eq!(json!(prompt.read("s", typed).unwrap()), expected);
        }
        let error = prompt.read("s", " ").unwrap_err();
        assert_eq!(error.next_action(), "Write `/s:p branch [focus]`.");
    }
}
