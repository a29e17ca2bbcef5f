//! Values as people type them, and the files that they name.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::builder::BoolishValueParser;
use odinn_proto::{JsonText, MAX_REQUEST_BYTES};

use crate::failure::{Failure, Result};

/// Comma-separated, trimmed, without blanks.
#[derive(Clone)]
pub struct List(pub Vec<String>);

impl FromStr for List {
    type Err = Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Infallible> {
        Ok(Self(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()))
    }
}

/// `true` or `false`, and also `1|0`, `yes|no` and `on|off`.
pub fn boolean() -> BoolishValueParser {
    BoolishValueParser::new()
}

/// A tool's input.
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
            (Some(json), _) => Ok(Some(JsonText { text: json.into(), origin: "--input-json".into() })),
            (None, file) => file.as_deref().map(json_file).transpose(),
        }
    }
}

/// Where a run works.
#[derive(clap::Args)]
pub struct Workspace {
    /// The folder to work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Workspace {
    pub fn path(&self) -> Result<String> {
        absolute(self.workspace.as_deref().unwrap_or(Path::new(".")))
    }
}

pub fn absolute(path: &Path) -> Result<String> {
    let unusable =
        |cause: String| Failure::new(format_args!("{}: {cause}", path.display()), "Name another folder.");
    let absolute = std::path::absolute(path).map_err(|error| unusable(error.to_string()))?;
    absolute.into_os_string().into_string().map_err(|_| unusable("the path is not UTF-8".into()))
}

/// `-` is stdin.
pub fn open(path: &Path) -> Result<(Box<dyn Read + Send>, String)> {
    if path == "-" {
        return Ok((Box::new(io::stdin()), "stdin".into()));
    }
    let origin = path.display().to_string();
    Ok((Box::new(File::open(path).map_err(|error| unreadable(&origin, &error))?), origin))
}

pub fn unreadable(origin: &str, error: &io::Error) -> Failure {
    Failure::new(
        format_args!("cannot read {origin}: {error}"),
        "Check the path; it is relative to the current folder.",
    )
}

pub fn json_file(path: &Path) -> Result<JsonText> {
    let (file, origin) = open(path)?;
    let mut text = Vec::new();
    file.take(MAX_REQUEST_BYTES as u64 + 1)
        .read_to_end(&mut text)
        .map_err(|error| unreadable(&origin, &error))?;
    if text.len() > MAX_REQUEST_BYTES {
        let cause = format_args!("{origin} is larger than {} MiB", MAX_REQUEST_BYTES >> 20);
        return Err(Failure::new(cause, "Send less at once."));
    }
    Ok(JsonText { text, origin })
}
