//! Reading the repositories that the operator has listed.

use odinn_core::{
    clock::Time,
    error::{Context, Error, Kind, Result},
    json::{Bounded, items},
    net::FetchRules,
};
use reqwest::{
    Url,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    RemoteContext,
    remote::{DEADLINE, MAX_BYTES, text_of, time_of},
};

const ORIGIN: &str = "https://api.github.com";
const MAX_BODY_BYTES: usize = 32_768;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InRepository {
    /// `owner/name`.
    repository: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IssueInput {
    /// `owner/name`.
    repository: String,
    issue_number: Number,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PullInput {
    /// `owner/name`.
    repository: String,
    pull_number: Number,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChecksInput {
    /// `owner/name`.
    repository: String,
    /// A full commit id.
    r#ref: String,
    #[serde(default)]
    limit: Bounded<1, 100, 50>,
}

/// From 1 to 2,147,483,647.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "i32")]
struct Number(i32);

impl TryFrom<i32> for Number {
    type Error = &'static str;

    fn try_from(number: i32) -> Result<Self, Self::Error> {
        if number > 0 {
            Ok(Self(number))
        } else {
            Err("expected a number from 1")
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    repository: String,
    name: String,
    owner: String,
    visibility: &'static str,
    archived: bool,
    disabled: bool,
    default_branch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

/// What issues and pull requests share.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Topic {
    repository: String,
    state: &'static str,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    body_truncated: bool,
    created_at: Time,
    updated_at: Time,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    issue_number: Number,
    #[serde(flatten)]
    topic: Topic,
    locked: bool,
    labels: Vec<String>,
    is_pull_request: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    closed_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    pull_number: Number,
    #[serde(flatten)]
    topic: Topic,
    draft: bool,
    merged: bool,
    head: Branch,
    base: Branch,
    #[serde(skip_serializing_if = "Option::is_none")]
    merged_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
struct Branch {
    r#ref: String,
    oid: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checks {
    repository: String,
    r#ref: String,
    checks: Vec<Check>,
    check_count: usize,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Check {
    name: String,
    status: String,
    conclusion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
}

/// `shape` is given the repository as it is listed, and gives `None` for a reply that is not what
/// was asked for.
async fn read<T>(
    context: &RemoteContext,
    repository: &str,
    rest: &str,
    shape: impl FnOnce(String, &Value) -> Option<T>,
) -> Result<T> {
    let config = &context.config().github;
    let world = &context.world;
    let listed = config
        .repositories
        .iter()
        .find(|listed| listed.eq_ignore_ascii_case(repository))
        .ok_or_else(|| {
            let unlisted = Error::new(Kind::Policy, "that repository is not listed").about(
                format_args!("the list is {}", config.repositories.join(", ")),
            );
            unlisted.hint("List it with `odinn config integration add github --repositories`.")
        })?;
    let headers = [
        (ACCEPT, "application/vnd.github+json"),
        (
            HeaderName::from_static("x-github-api-version"),
            "2022-11-28",
        ),
    ];
    let headers =
        HeaderMap::from_iter(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    let url = Url::parse(&format!("{ORIGIN}/repos/{listed}{rest}")).context("form the request")?;
    let getting = world.github.get(
        context,
        url,
        config.token_env(),
        FetchRules {
            headers,
            decompresses: true,
            max_bytes: MAX_BYTES,
            ..FetchRules::default()
        },
    );
    shape(
        listed.clone(),
        &world.outbound.within(DEADLINE, getting).await?,
    )
    .ok_or_else(|| world.github.malformed())
}

fn one_of(value: &Value, words: &[&'static str]) -> Option<&'static str> {
    words.iter().copied().find(|word| value == word)
}

fn names(value: &Value, expected: &str) -> Option<()> {
    value.as_str()?.eq_ignore_ascii_case(expected).then_some(())
}

fn topic(repository: String, Number(number): Number, reply: &Value) -> Option<Topic> {
    let whole = text_of(&reply["body"], usize::MAX).unwrap_or_default();
    (reply["number"] == number).then_some(Topic {
        repository,
        state: one_of(&reply["state"], &["open", "closed"])?,
        title: text_of(&reply["title"], MAX_NAME_BYTES).unwrap_or_default(),
        body: text_of(&reply["body"], MAX_BODY_BYTES),
        body_truncated: whole.len() > MAX_BODY_BYTES,
        created_at: time_of(&reply["created_at"])?,
        updated_at: time_of(&reply["updated_at"])?,
    })
}

pub async fn repository(
    context: RemoteContext,
    InRepository { repository }: InRepository,
) -> Result<Repository> {
    let shape = |repository: String, reply: &Value| {
        names(&reply["full_name"], &repository)?;
        let implied = if reply["private"] == true {
            "private"
        } else {
            "public"
        };
        Some(Repository {
            repository,
            name: text_of(&reply["name"], MAX_NAME_BYTES)?,
            owner: text_of(&reply["owner"]["login"], MAX_NAME_BYTES)?,
            visibility: one_of(&reply["visibility"], &["public", "private", "internal"])
                .unwrap_or(implied),
            archived: reply["archived"] == true,
            disabled: reply["disabled"] == true,
            default_branch: text_of(&reply["default_branch"], MAX_NAME_BYTES)?,
            description: text_of(&reply["description"], 4096),
        })
    };
    read(&context, &repository, "", shape).await
}

pub async fn issue(
    context: RemoteContext,
    IssueInput {
        repository,
        issue_number,
    }: IssueInput,
) -> Result<Issue> {
    let shape = |repository: String, reply: &Value| {
        names(
            &reply["repository_url"],
            &format!("{ORIGIN}/repos/{repository}"),
        )?;
        Some(Issue {
            issue_number,
            topic: topic(repository, issue_number, reply)?,
            locked: reply["locked"] == true,
            labels: items(&reply["labels"])
                .filter_map(|label| text_of(label.get("name").unwrap_or(label), 256))
                .take(32)
                .collect(),
            is_pull_request: !reply["pull_request"].is_null(),
            closed_at: time_of(&reply["closed_at"]),
        })
    };
    read(
        &context,
        &repository,
        &format!("/issues/{}", issue_number.0),
        shape,
    )
    .await
}

pub async fn pull_request(
    context: RemoteContext,
    PullInput {
        repository,
        pull_number,
    }: PullInput,
) -> Result<Pull> {
    let branch = |end: &Value| {
        Some(Branch {
            r#ref: text_of(&end["ref"], MAX_NAME_BYTES)?,
            oid: text_of(&end["sha"], 64)?,
        })
    };
    let shape = |repository: String, reply: &Value| {
        names(&reply["base"]["repo"]["full_name"], &repository)?;
        Some(Pull {
            pull_number,
            topic: topic(repository, pull_number, reply)?,
            draft: reply["draft"] == true,
            merged: reply["merged"] == true,
            head: branch(&reply["head"])?,
            base: branch(&reply["base"])?,
            merged_at: time_of(&reply["merged_at"]),
        })
    };
    read(
        &context,
        &repository,
        &format!("/pulls/{}", pull_number.0),
        shape,
    )
    .await
}

pub async fn checks(
    context: RemoteContext,
    ChecksInput {
        repository,
        r#ref,
        limit,
    }: ChecksInput,
) -> Result<Checks> {
    let commit = r#ref.to_lowercase();
    let limit = limit.get();
    if ![40, 64].contains(&commit.len()) || hex::decode(&commit).is_err() {
        return Err(Error::invalid_field(
            "ref",
            "expected a full commit id, of 40 or 64 hex digits",
        ));
    }
    let check = |run: &Value| Check {
        name: text_of(&run["name"], MAX_NAME_BYTES).unwrap_or_default(),
        status: text_of(&run["status"], 64).unwrap_or_default(),
        conclusion: text_of(&run["conclusion"], 64),
        started_at: time_of(&run["started_at"]),
        completed_at: time_of(&run["completed_at"]),
    };
    let rest = format!("/commits/{commit}/check-runs?per_page={limit}");
    let shape = |repository, reply: &Value| {
        let checks: Vec<_> = reply["check_runs"]
            .as_array()?
            .iter()
            .take(limit)
            .map(check)
            .collect();
        let truncated = reply["total_count"].as_u64()? > checks.len() as u64;
        Some(Checks {
            repository,
            r#ref: commit,
            check_count: checks.len(),
            checks,
            truncated,
        })
    };
    read(&context, &repository, &rest, shape).await
}
