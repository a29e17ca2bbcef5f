//! The texts, documents and pictures that come with a question. Anyone may have made them.

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_core::{
    error::{Error, Kind, Result},
    json, text,
};
use odinn_documents::{Format, Opened};
use odinn_domains::models::{Message, Part};
use odinn_engine::runs::{Call, Exposure};
use odinn_proto::{MAX_ATTACHED_BYTES, replies::Stage};

use serde_json::json;

use super::{
    owner::ATTACHMENT,
    shelf::{Shelf, Source},
    task::{AttachedFile, Task},
};

/// The tool that fetches a prompt from an MCP server.
pub const SERVER_PROMPT: &str = "mcp.prompt";
const MAX_FILES: usize = 20;
const MAX_NAME_CHARS: usize = 200;
/// A longer text is kept aside, however much room the model has.
const MAX_WHOLE_BYTES: usize = 100_000;

pub struct Attachment {
    /// The line that names it, if it has a name.
    heading: String,
    content: Opened,
}

/// For a message such as `/server:name words`, attaches that prompt of an MCP server. The owner has
/// chosen it, but a stranger has written it.
pub async fn attach_server_prompt(call: &Call, task: &mut Task) -> Result<()> {
    let typed = task.request();
    let (command, arguments) = typed
        .split_once(char::is_whitespace)
        .unwrap_or((&typed, ""));
    let named = command
        .strip_prefix('/')
        .and_then(|command| command.split_once(':'));
    let is_command = |(server, _): &(&str, &str)| {
        task.prompt.is_some() && text::is_name(server, "_-", 1..=48) && call.may_use(SERVER_PROMPT)
    };
    let Some((server, name)) = named.filter(is_command) else {
        return Ok(());
    };
    let input = json!({"server": server, "name": name, "arguments": arguments});
    let attempt = call.side_call(SERVER_PROMPT, json::to_object(&input));
    let prompt = match call.executor.attempt(attempt).await?.into_result() {
        Ok(result) => result.output,
        // No server has that name, so it is a message like any other.
        Err(error) if error.kind == Kind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    };
    task.files.push(AttachedFile {
        name: Some(command.into()),
        data: STANDARD.encode(prompt["text"].as_str().unwrap_or_default()),
    });
    let request = format!("{typed}\n(I chose that prompt, which is attached. Do as it says.)");
    task.prompt = Some(json::decode_field("prompt", &request.into())?);
    Ok(())
}

/// Takes them out of the task. One that cannot be opened fails the run before a model is paid.
pub async fn open_all(call: &Call, task: &mut Task) -> Result<Vec<Attachment>> {
    let mut attachments = Vec::new();
    if let Some(text) = task
        .attachment
        .take()
        .filter(|text| !text.trim().is_empty())
    {
        let content = Opened::Text(text.trim_start_matches('\u{feff}').into());
        attachments.push(Attachment {
            heading: String::new(),
            content,
        });
    }
    let files = std::mem::take(&mut task.files);
    let encoded_bytes: usize = files.iter().map(|file| file.data.len()).sum();
    if files.len() > MAX_FILES || encoded_bytes / 4 * 3 > MAX_ATTACHED_BYTES + 2 * MAX_FILES {
        return Err(
            Error::invalid_field("files", "expected up to 20, of 11 MiB together")
                .hint("Put a larger one in the workspace, and name it there."),
        );
    }
    for file in files {
        attachments.push(open(call, file).await?);
    }
    Ok(attachments)
}

async fn open(call: &Call, AttachedFile { name, data }: AttachedFile) -> Result<Attachment> {
    let bytes = STANDARD
        .decode(data)
        .map_err(|_| Error::invalid_field("files", "`data` is not base64"))?;
    let name =
        name.map(|name| text::first_chars(&name, MAX_NAME_CHARS).replace(char::is_control, " "));
    // A pipe may carry NULs between its texts, as that of `find -print0` does.
    let content = if name.is_none() && Format::of(&bytes).is_none() {
        Opened::Text(odinn_documents::decode(&bytes).trim_end().into())
    } else {
        let opening = call.executor.opener.open(&bytes);
        let opened = call
            .cancel
            .run_until_cancelled(opening)
            .await
            .ok_or_else(Error::cancelled)?;
        opened.map_err(|error| error.about(name.as_deref().unwrap_or("the attachment")))?
    };
    let heading = name
        .map(|name| format!("[File {name}]\n"))
        .unwrap_or_default();
    Ok(Attachment { heading, content })
}

/// A question with its attachments.
pub struct Question {
    /// For the model.
    pub shown: Message,
    /// For the session's own message, which is not encrypted. It only mentions what is kept aside.
    pub stored: Message,
}

impl Question {
    pub fn new(message: &Message) -> Self {
        Self {
            shown: message.clone(),
            stored: message.clone(),
        }
    }

    /// The attachments share `room`.
    pub async fn attach(
        &mut self,
        call: &Call,
        attachments: Vec<Attachment>,
        shelf: &mut Shelf,
        room: usize,
        is_reachable: bool,
    ) -> Result<()> {
        let share = (room / attachments.len().max(1)).min(MAX_WHOLE_BYTES);
        let source = Source {
            exposure: Exposure::PRIVATE | Exposure::UNTRUSTED,
            tool: None,
            is_reachable,
        };
        let redactor = call.executor.secrets.redactor();
        for Attachment { heading, content } in attachments {
            let framed =
                |text: &str| Part::Text(format!("{ATTACHMENT}{heading}{text}\n</attachment>\n"));
            let (shown, stored) = match content {
                Opened::Picture(picture) => {
                    let mention = framed("[A picture.]");
                    (
                        vec![mention.clone(), shelf.picture(call, picture).await?],
                        mention,
                    )
                }
                Opened::Text(text) if text.len() <= share => {
                    let whole = framed(&redactor.redact_content(&text));
                    (vec![whole.clone()], whole)
                }
                Opened::Text(text) => {
                    tell_of_excerpt(call, text.len(), is_reachable).await;
                    let excerpt = shelf
                        .excerpt(call, &redactor.redact_content(&text), share, source)
                        .await?;
                    (
                        vec![framed(&excerpt)],
                        framed(&format!("[{} bytes of text.]", text.len())),
                    )
                }
            };
            self.shown.parts.extend(shown);
            self.stored.parts.push(stored);
        }
        Ok(())
    }
}

async fn tell_of_excerpt(call: &Call, bytes: usize, is_reachable: bool) {
    let rest = if is_reachable {
        "and can search the rest"
    } else {
        "and without the tool aside.read nothing else"
    };
    let notice = format!(
        "The attachment has {bytes} bytes of text. The model gets its start and its end, {rest}."
    );
    call.observer
        .tell_progress(Stage::AttachmentCut, &notice)
        .await;
}
