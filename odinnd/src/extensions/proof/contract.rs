//! What must be so for a run to count as verified. No I/O.

use odinn_core::{
    error::{Error, Result},
    json::{self, Bounded, Object, Text},
    net,
};
use odinn_domains::{
    files::workspace::WorkspacePath,
    records::{Label, ShortText},
};
use odinn_engine::runs::RunId;
use regex::{Regex, RegexBuilder};
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MAX_CONTENT_BYTES: usize = 1_000_000;
const MAX_ASSERTIONS: usize = 256;
const MAX_WORDS: usize = 128;

pub type Timeout = Bounded<1, 300_000, 30_000>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Contract {
    schema_version: Bounded<1, 1, 1>,
    /// It can be run only once.
    pub id: RunId,
    pub run_id: RunId,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<ShortText>,
    /// 1 to 256, each with an `id`, a `type` (`command`, `file`, `http` or `git`), that type's fields, and `expect`.
    assertions: Vec<Object>,
}

pub struct Assertion {
    pub id: String,
    pub kind: String,
    pub expected: Value,
    pub check: Check,
}

pub enum Check {
    Command(Command),
    File(File),
    Http(Http),
    Git(Git),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Command {
    pub command: Vec<String>,
    #[serde(default)]
    pub cwd: WorkspacePath,
    #[serde(default)]
    pub timeout_ms: Timeout,
    #[serde(default)]
    pub expect: Exit,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: i32,
    pub stdout: Option<Matcher>,
    pub stderr: Option<Matcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub path: WorkspacePath,
    pub expect: Presence,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Presence {
    pub exists: bool,
    pub content: Option<Matcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Http {
    pub url: LoopbackUrl,
    #[serde(default)]
    pub method: Method,
    #[serde(default)]
    pub timeout_ms: Timeout,
    pub expect: Response,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct LoopbackUrl(pub Url);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Head,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Response {
    pub status: Bounded<100, 599, 200>,
    pub body: Option<Matcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Git {
    #[serde(default)]
    pub cwd: WorkspacePath,
    pub expect: Cleanliness,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cleanliness {
    pub clean: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenMatcher")]
pub enum Matcher {
    Equals(String),
    Contains(String),
    Matches(Regex),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenMatcher {
    equals: Option<String>,
    contains: Option<String>,
    matches: Option<Text<2000>>,
    flags: Option<String>,
}

impl TryFrom<String> for LoopbackUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_fit = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && !net::has_user(url) && net::is_loopback(url)
        };
        Url::parse(&text)
            .ok()
            .filter(is_fit)
            .map(Self)
            .ok_or("expected an http URL on 127.0.0.1, [::1] or localhost")
    }
}

impl TryFrom<WrittenMatcher> for Matcher {
    type Error = String;

    fn try_from(
        WrittenMatcher {
            equals,
            contains,
            matches,
            flags,
        }: WrittenMatcher,
    ) -> Result<Self, String> {
        match (equals, contains, matches, flags) {
            (Some(text), None, None, None) => Ok(Self::Equals(text)),
            (None, Some(text), None, None) => Ok(Self::Contains(text)),
            (None, None, Some(pattern), flags) if flags.iter().flat_map(|flags| flags.chars()).all(|flag| "imsu".contains(flag)) => {
                let has = |flag| flags.as_ref().is_some_and(|flags| flags.contains(flag));
                let mut regex = RegexBuilder::new(&pattern);
                regex.case_insensitive(has('i')).multi_line(has('m')).dot_matches_new_line(has('s')).crlf(true);
                regex.size_limit(8 << 20).build().map(Self::Matches).map_err(|error| error.to_string())
            }
            _ => Err("expected one of `equals`, `contains` and `matches`, and with `matches` perhaps `flags` from imsu".into()),
        }
    }
}

impl Matcher {
    pub fn accepts(&self, text: &str) -> bool {
        match self {
            Self::Equals(whole) => text == whole,
            Self::Contains(part) => text.contains(part),
            Self::Matches(pattern) => pattern.is_match(text),
        }
    }
}

impl Contract {
    /// `field` is where the contract stands in its input. Each assertion is read by its type, so
    /// that an error keeps its path.
    pub fn assertions(&self, field: &str) -> Result<Vec<Assertion>> {
        if !(1..=MAX_ASSERTIONS).contains(&self.assertions.len()) {
            return Err(Error::invalid_field(
                &format!("{field}.assertions"),
                format_args!("expected 1 to {MAX_ASSERTIONS}"),
            ));
        }
        let mut all: Vec<Assertion> = Vec::new();
        for (index, written) in self.assertions.iter().enumerate() {
            let place = format!("{field}.assertions[{index}]");
            let mut fields = written.clone();
            let invalid =
                |name: &str, reason: &str| Error::invalid_field(&format!("{place}.{name}"), reason);
            let mut label = |name: &str| {
                json::decode_field::<Label>(
                    &format!("{place}.{name}"),
                    &fields.shift_remove(name).unwrap_or_default(),
                )
            };
            let id = String::from(label("id")?);
            let kind = String::from(label("type")?);
            if id.is_empty() || all.iter().any(|earlier| earlier.id == id) {
                return Err(invalid("id", "each assertion needs an id of its own"));
            }
            let fields = Value::from(fields);
            let check = match &*kind {
                "command" => Check::Command(json::decode_field(&place, &fields)?),
                "file" => Check::File(json::decode_field(&place, &fields)?),
                "http" => Check::Http(json::decode_field(&place, &fields)?),
                "git" => Check::Git(json::decode_field(&place, &fields)?),
                _ => return Err(invalid("type", "expected command, file, http or git")),
            };
            match &check {
                Check::Command(Command { command, .. })
                    if !(1..=MAX_WORDS).contains(&command.len()) =>
                {
                    return Err(invalid(
                        "command",
                        "expected a program and its arguments, 128 words at most",
                    ));
                }
                Check::File(File {
                    expect:
                        Presence {
                            exists: false,
                            content: Some(_),
                        },
                    ..
                }) => {
                    return Err(invalid(
                        "expect.content",
                        "a file that does not exist has none",
                    ));
                }
                _ => all.push(Assertion {
                    id,
                    kind,
                    expected: fields["expect"].clone(),
                    check,
                }),
            }
        }
        Ok(all)
    }
}
