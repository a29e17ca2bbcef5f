//! An MCP result's blocks, for a model: pictures as pictures, documents as text, and no base64.

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_documents::{Opened, Opener};
use odinn_proto::replies::Picture;
use serde_json::{Value, json};

const MAX_FILES: usize = 8;

/// Puts a text in the place of each block that holds bytes, and gives the pictures among them.
pub async fn open_files(blocks: &mut [Value], opener: &Opener) -> Vec<Picture> {
    let mut pictures = Vec::new();
    let files = blocks.iter_mut().filter(|block| data_of(block).is_some());
    for (index, block) in files.enumerate() {
        let text = match open(block, index, opener).await {
            Ok(Opened::Text(text)) => text,
            Ok(Opened::Picture(picture)) => {
                pictures.push(picture);
                "[A picture.]".into()
            }
            Err(error) => format!("[A file that is not shown: {error}.]"),
        };
        *block = json!({"type": "text", "text": text});
    }
    pictures
}

fn data_of(block: &Value) -> Option<&str> {
    block["data"]
        .as_str()
        .or(block["resource"]["blob"].as_str())
}

async fn open(block: &Value, index: usize, opener: &Opener) -> Result<Opened> {
    if index >= MAX_FILES {
        return Err(Error::invalid(format!("a result can bring {MAX_FILES}")));
    }
    let bytes = STANDARD
        .decode(data_of(block).unwrap_or_default())
        .map_err(|_| Error::invalid("it is not base64"))?;
    if block["type"] != "resource" && odinn_documents::Format::of(&bytes).is_none() {
        return Err(Error::invalid("it is no PNG, JPEG, WebP or GIF"));
    }
    opener.open(&bytes).await
}

pub fn text_of<'a>(blocks: impl IntoIterator<Item = &'a Value>) -> String {
    let in_words = |block: &Value| match block["text"]
        .as_str()
        .or(block["resource"]["text"].as_str())
    {
        Some(text) => text.into(),
        None => block.to_string(),
    };
    Vec::from_iter(blocks.into_iter().map(in_words)).join("\n")
}

/// Servers repeat in a text what they give as structured content, so that is shown only alone.
pub fn view(result: &mut Value) {
    // After a restart, the record's form stands in its place.
    if result["content"].is_null() {
        return;
    }
    let text = text_of(json::items(&result["content"]));
    *result = match result["structuredContent"].take() {
        _ if !text.trim().is_empty() => text.into(),
        Value::Null => "[It returned nothing.]".into(),
        structured => structured,
    };
}
