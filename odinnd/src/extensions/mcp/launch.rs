//! How to reach an MCP server, with each credential as the name of a variable.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use odinn_core::{
    error::{Error, Result},
    json::{Bounded, Object},
    secrets::{Redactor, Secrets},
};
use regex::Regex;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}").expect("the pattern is valid")
});

/// The protocol sets these itself.
const PROTOCOL_HEADERS: [&str; 5] = [
    "accept",
    "content-type",
    "last-event-id",
    "mcp-protocol-version",
    "mcp-session-id",
];
/// Besides the names that the redactor knows.
const SECRET_WORDS: [&str; 4] = ["key", "pass", "auth", "pat"];

/// An entry of the usual `mcpServers`. Its arguments, variables, URL and headers may hold
/// `${NAME}`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    #[serde(default, skip_serializing)]
    r#type: String,
    #[serde(default, skip_serializing)]
    disabled: bool,
    #[serde(skip_serializing)]
    enabled: Option<bool>,
    #[serde(default, skip_serializing)]
    disabled_tools: Vec<String>,
    #[serde(skip_serializing)]
    env_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<PathBuf>,
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "items_as_text"
    )]
    pub args: Vec<String>,
    #[serde(
        default,
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "scalars_as_text"
    )]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(
        alias = "serverUrl",
        alias = "httpUrl",
        skip_serializing_if = "Option::is_none"
    )]
    pub url: Option<String>,
    #[serde(
        default,
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "scalars_as_text"
    )]
    pub headers: BTreeMap<String, String>,
    /// For starting it, and for each call.
    #[serde(default)]
    pub timeout_ms: Bounded<100, 3_600_000, 60_000>,
}

fn as_text(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn items_as_text<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let items = Option::<Vec<Value>>::deserialize(from)?.unwrap_or_default();
    Ok(items.into_iter().map(as_text).collect())
}

fn scalars_as_text<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let values = Option::<Object>::deserialize(from)?.unwrap_or_default();
    Ok(values
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name, as_text(value)))
        .collect())
}

impl Launch {
    pub fn is_wanted(&self) -> bool {
        !self.disabled && self.enabled != Some(false)
    }

    pub fn patience(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.get() as u64)
    }

    pub fn address(&self, secrets: &Secrets) -> Result<Url> {
        let url = Url::parse(&expand(self.url.as_deref().unwrap_or_default(), secrets)?).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::invalid_field("url", "expected an http:// or https:// URL"))
    }

    pub fn has_own_credential(&self) -> bool {
        self.headers
            .keys()
            .any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Spells out the owner's home folder, as an editor would. On a command line the shell has.
    pub fn expand_home(&mut self, home: &str) {
        let expand = |text: &str| match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
            _ => ["${userHome}", "${HOME}", "${env:HOME}"]
                .iter()
                .fold(text.to_owned(), |text, name| text.replace(name, home)),
        };
        for text in self.args.iter_mut().chain(self.env.values_mut()) {
            *text = expand(text);
        }
        for path in self.command.iter_mut().chain(&mut self.cwd) {
            *path = expand(&path.to_string_lossy()).into();
        }
    }

    /// Fixes the program and its folder as they are where the operator stands, since a daemon has
    /// another `PATH`.
    pub fn settle(&mut self, folder: &Path, search_path: &str) -> Result<()> {
        self.headers
            .retain(|name, _| !PROTOCOL_HEADERS.contains(&&*name.to_lowercase()));
        for text in self
            .args
            .iter_mut()
            .chain(self.env.values_mut())
            .chain(self.headers.values_mut())
            .chain(&mut self.url)
        {
            *text = text.replace("${workspaceFolder}", &folder.to_string_lossy());
            if text.contains("${input:") {
                let error =
                    Error::invalid("it has an `${input:…}`, which only its editor can ask for");
                return Err(error.hint(
                    "Write `${NAME}` there, and store the value with `odinn config secret set NAME`.",
                ));
            }
        }
        match (&self.command, &self.url) {
            _ if !self.disabled_tools.is_empty() => Err(Error::invalid_field(
                "disabledTools",
                "list those in policy.deniedTools, and leave this out",
            )),
            _ if self.env_file.is_some() => Err(Error::invalid_field(
                "envFile",
                "put its variables under `env`, and leave this out",
            )),
            _ if self.r#type == "sse" => Err(Error::invalid_field(
                "type",
                "the old SSE transport is unsupported; use streamable HTTP",
            )),
            (Some(command), None) => {
                let cwd = folder.join(self.cwd.take().unwrap_or_default());
                let folders = if command.components().count() > 1 {
                    vec![cwd.clone()]
                } else {
                    std::env::split_paths(search_path).collect()
                };
                let found = folders
                    .into_iter()
                    .map(|folder| cwd.join(folder).join(command))
                    .find(|path| path.is_file());
                let absent = || {
                    Error::invalid_field(
                        "command",
                        format_args!("there is no program {}", command.display()),
                    )
                };
                self.command = Some(found.ok_or_else(absent)?);
                self.cwd = Some(cwd);
                Ok(())
            }
            (None, Some(_)) => Ok(()),
            _ => Err(Error::invalid_field(
                "command",
                "expected either it or `url`",
            )),
        }
    }

    /// Puts a reference in place of each credential, and gives the variables to store.
    pub fn take_secrets(
        &mut self,
        server: &str,
        redactor: &Redactor,
    ) -> Vec<(String, SecretString)> {
        let flags: Vec<_> = [String::new()]
            .into_iter()
            .chain(self.args.clone())
            .collect();
        let args = self
            .args
            .iter_mut()
            .zip(flags)
            .zip(1..)
            .map(|((value, before), place)| {
                let flag = value.split_once('=').map_or(before, |(own, _)| own.into());
                (
                    format!("ARG{place}"),
                    if flag.starts_with('-') {
                        flag
                    } else {
                        String::new()
                    },
                    value,
                )
            });
        let named = self
            .env
            .iter_mut()
            .chain(&mut self.headers)
            .map(|(name, value)| (name.clone(), name.clone(), value));
        // A URL's query or path often is the key.
        let url = self.url.iter_mut().map(|url| {
            (
                "URL".into(),
                url.split_once('?').unwrap_or_default().1.into(),
                url,
            )
        });
        let mut secrets = Vec::new();
        for (place, label, value) in args.chain(named).chain(url) {
            let is_telling =
                |word: &str| SECRET_WORDS.contains(&word) || Redactor::is_secret_field(word);
            let is_secret = label
                .to_lowercase()
                .split(|c: char| !c.is_alphanumeric())
                .any(is_telling)
                || redactor.redact(value) != **value;
            if is_secret && !value.is_empty() && !REFERENCE.is_match(value) {
                let stem = format!("{server}_{place}")
                    .to_uppercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let variable = format!("MCP_{stem}_SECRET");
                let secret = std::mem::replace(value, format!("${{{variable}}}"));
                secrets.push((variable, secret.into()));
            }
        }
        secrets
    }
}

pub fn expand(text: &str, secrets: &Secrets) -> Result<String> {
    let mut missing = None;
    let expanded = REFERENCE.replace_all(text, |found: &regex::Captures<'_>| {
        secrets
            .value(&found[1])
            .map(|value| value.expose_secret().to_owned())
            .or_else(|| Some(found.get(2)?.as_str().into()))
            .unwrap_or_else(|| missing.insert(found[1].to_owned()).clone())
    });
    match missing {
        Some(name) => Err(Error::invalid(format!("the variable {name} is not set"))
            .hint("Put it in the state folder's .env.")),
        None => Ok(expanded.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_editors_entry_is_read_and_only_its_credentials_are_taken() {
        let env = json!({
            "PORT": 80,
            "KEYWORDS": "workspace",
            "GIT_AUTHOR_NAME": "Odinn",
            "API_KEY": "k",
            "B": "${B:-b}",
        });
        let entry = json!({
            "command": "/bin/sh",
            "args": ["--max-tokens", "9", "${workspaceFolder}"],
            "env": env,
            "enabled": false,
        });
        let mut launch = Launch::deserialize(entry).unwrap();
        launch.settle("/work".as_ref(), "").unwrap();
        let taken = launch.take_secrets("s", &Redactor::default());
        assert_eq!(
            Vec::from_iter(taken.iter().map(|(name, _)| name)),
            ["MCP_S_API_KEY_SECRET"]
        );
        assert!(!launch.is_wanted());
        assert_eq!(&*launch.args[2], "/work");
        assert_eq!(&*launch.env["PORT"], "80");
        launch.args.push("${input:key}".into());
        assert!(launch.settle("/work".as_ref(), "").is_err());
    }
}
