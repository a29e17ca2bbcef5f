//! Values as people type them, and the files that they name.

use std::{
    convert::Infallible,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use clap::builder::BoolishValueParser;
use odinn_proto::{JsonText, MAX_REQUEST_BYTES, RunRequest};
use serde_json::Value;

use crate::failure::{Failure, Result};

/// Comma-separated, trimmed, without blanks.
#[derive(Clone, serde::Serialize)]
pub struct List(pub Vec<String>);

impl FromStr for List {
    type Err = Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Infallible> {
        Ok(Self(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Into::into)
                .collect(),
        ))
    }
}

/// `true` or `false`, and also `1|0`, `yes|no` and `on|off`.
pub fn boolean() -> BoolishValueParser {
    BoolishValueParser::new()
}

// A tool's input.
#[derive(clap::Args)]
pub struct ToolInput {
    /// The tool's input [default: {}]
    #[arg(long, value_name = "JSON")]
    input_json: Option<String>,

    /// Read the input from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "input_json")]
    input_file: Option<PathBuf>,
}

impl ToolInput {
    pub fn read(self) -> Result<Option<JsonText>> {
        match (self.input_json, self.input_file) {
            (Some(json), _) => Ok(Some(JsonText {
                text: json.into(),
                origin: "--input-json".into(),
            })),
            (None, file) => file.as_deref().map(json_file).transpose(),
        }
    }
}

// Where a run works.
#[derive(clap::Args)]
pub struct Workspace {
    /// The folder to work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Workspace {
    pub fn is_named(&self) -> bool {
        self.workspace.is_some()
    }

    pub fn path(&self) -> Result<String> {
        absolute(self.workspace.as_deref().unwrap_or(Path::new(".")))
    }
}

pub fn absolute(path: &Path) -> Result<String> {
    let unusable = |cause: String| {
        Failure::new(
            format_args!("{}: {cause}", path.display()),
            "Name another folder.",
        )
    };
    let absolute = std::path::absolute(path).map_err(|error| unusable(error.to_string()))?;
    absolute
        .into_os_string()
        .into_string()
        .map_err(|_| unusable("the path is not UTF-8".into()))
}

/// A call whose input a command has put together.
pub fn call(tool: &str, input: Value) -> RunRequest {
    RunRequest {
        tool: tool.into(),
        input: Some(flags(input)),
        ..RunRequest::default()
    }
}

/// Null fields are left out.
pub fn flags(mut fields: Value) -> JsonText {
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    JsonText {
        text: fields.to_string().into(),
        origin: "the flags".into(),
    }
}

pub fn json_file(path: &Path) -> Result<JsonText> {
    Ok(JsonText {
        text: read(path, MAX_REQUEST_BYTES)?,
        origin: origin(path),
    })
}

/// `-` is stdin.
pub fn read(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let read_some = || -> io::Result<Vec<u8>> {
        let file: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut content = Vec::new();
        file.take(max_bytes as u64 + 1)
            .read_to_end(&mut content)
            .map(|_| content)
    };
    let content = read_some().map_err(|error| {
        let cause = format_args!("cannot read {}: {error}", origin(path));
        Failure::new(
            cause,
            "Check the path; it is relative to the current folder.",
        )
    })?;
    if content.len() > max_bytes {
        let cause = format_args!("{} is larger than {} MiB", origin(path), max_bytes >> 20);
        return Err(Failure::new(cause, "Send less at once."));
    }
    Ok(content)
}

fn origin(path: &Path) -> String {
    if path == "-" {
        "stdin".into()
    } else {
        path.display().to_string()
    }
}
