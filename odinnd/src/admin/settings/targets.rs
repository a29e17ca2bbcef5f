//! Adding and removing the targets of notices. A webhook's address goes to `.env`.

use odinn_core::{
    config::{LoadedConfig, Section},
    error::{Error, Result},
    json::{self, Object},
    secrets::CredentialName,
};
use odinn_domains::{
    channels::config::ChannelConfigs,
    notices::{
        QuietHours,
        config::{Target, TargetType, Targets},
        progress::{self, Progress},
        webhook::{self, Format},
    },
};
use odinn_proto::replies::NoticeKind;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Editor, edit, set_secret};
use crate::services::Services;

const OWN_VARIABLES: &str = "ODINN_NOTIFY_";

/// It takes the place of any target of that name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewTarget {
    name: String,
    r#type: TargetType,
    /// A webhook's address. One that is there already keeps its own, and its format, by default.
    url: Option<String>,
    /// By default that of the address's host, or else `json`.
    format: Option<Format>,
    /// A channel's chat, as `<channel>:<chat id>`. By default, the one that is on an allowlist.
    chat: Option<String>,
    /// All but `finished` by default.
    kinds: Option<Vec<NoticeKind>>,
    /// Such as `22:00-07:00`.
    #[schemars(with = "Option<String>")]
    quiet_hours: Option<QuietHours>,
    /// That of the quiet hours; the machine's by default.
    timezone: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TargetList {
    ok: bool,
    targets: Vec<ListedTarget>,
}

#[derive(Serialize, JsonSchema)]
struct ListedTarget {
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    target: Target,
}

impl TargetList {
    pub async fn of(services: &Services) -> Result<Self> {
        let mut known = progress::all(&services.executor.readers).await?;
        let listed = |(name, target): (&String, &Target)| ListedTarget {
            progress: known
                .extract_if(.., |one| one.name == *name)
                .next()
                .unwrap_or_else(|| Progress {
                    name: name.clone(),
                    ..Progress::default()
                }),
            target: target.clone(),
        };
        Ok(Self {
            ok: true,
            targets: services
                .config
                .settings()
                .get::<Targets>()
                .0
                .iter()
                .map(listed)
                .collect(),
        })
    }
}

pub async fn add_target(services: &Services, editor: Editor, new: NewTarget) -> Result<TargetList> {
    let settings = services.config.settings();
    let targets = settings.get::<Targets>();
    let old = targets.0.get(&new.name);
    let mut target = Target {
        r#type: new.r#type,
        url_env: CredentialName::default(),
        format: new.format,
        chat: new.chat,
        kinds: new.kinds,
        quiet_hours: new.quiet_hours,
        timezone: new.timezone,
    };
    let url = new.url.map(SecretString::from);
    match (new.r#type, &url, old.filter(|old| old.r#type == new.r#type)) {
        (TargetType::Webhook, Some(url), _) => {
            target
                .format
                .get_or_insert(Format::usual_at(&webhook::address(url)?));
            target.url_env = own_variable(&new.name, targets)?;
            services.secrets.check(&target.url_env, url)?;
        }
        (TargetType::Webhook, None, Some(old)) => {
            target.format = target.format.or(old.format);
            target.url_env = old.url_env.clone();
        }
        (TargetType::Webhook, None, None) => {
            return Err(Error::invalid_field("url", "a webhook needs one").hint("Pass --url."));
        }
        (_, Some(_), _) => return Err(Error::invalid_field("url", "only a webhook has one")),
        (TargetType::Channel, None, old) => {
            let named = target.chat.take().or_else(|| old?.chat.clone());
            target.chat = Some(listed_chat(settings.get(), named)?);
        }
        (TargetType::Desktop, None, _) => {}
    }
    Targets([(new.name.clone(), target.clone())].into()).check()?;

    // First, so that the target is never tried without it.
    if let Some(url) = url {
        set_secret(services, editor, target.url_env.to_string(), url).await?;
    }
    replace(services, editor, new.name, Some(target)).await
}

pub async fn remove_target(
    services: &Services,
    editor: Editor,
    name: String,
) -> Result<TargetList> {
    services.config.settings().get::<Targets>().get(&name)?;
    replace(services, editor, name, None).await
}

async fn replace(
    services: &Services,
    editor: Editor,
    name: String,
    target: Option<Target>,
) -> Result<TargetList> {
    let old = services
        .config
        .settings()
        .get::<Targets>()
        .0
        .get(&name)
        .cloned();
    let rewrite = move |_: &LoadedConfig, document: &mut Object| {
        let section = document.entry(Targets::KEY).or_insert_with(|| json!({}));
        let section = section.as_object_mut();
        let section =
            section.ok_or_else(|| Error::invalid_field(Targets::KEY, "expected an object"))?;
        match target {
            Some(target) => section.insert(name, json::to_value(&target)),
            None => section.shift_remove(&name),
        };
        Ok(())
    };
    let saved = edit(services, editor, rewrite).await?;
    let targets = saved.settings.get::<Targets>();
    progress::keep_for(targets, &services.executor.readers, &services.audit).await?;

    let is_unused = |variable: &CredentialName| {
        variable.starts_with(OWN_VARIABLES)
            && targets.0.values().all(|target| target.url_env != *variable)
    };
    if let Some(variable) = old.map(|old| old.url_env).filter(is_unused) {
        let secrets = services.secrets.clone();
        tokio::task::spawn_blocking(move || secrets.forget(&variable)).await??;
    }
    TargetList::of(services).await
}

/// `my-phone` and `MY_PHONE` must not share one.
fn own_variable(name: &str, targets: &Targets) -> Result<CredentialName> {
    let mut stem = format!("{OWN_VARIABLES}{}_", name.to_uppercase().replace('-', "_"));
    let others = Vec::from_iter(targets.0.iter().filter(|(other, _)| *other != name));
    while others
        .iter()
        .any(|(_, other)| *other.url_env == format!("{stem}SECRET"))
    {
        stem.push('_');
    }
    CredentialName::try_from(format!("{stem}SECRET"))
        .map_err(|_| Error::invalid_field("name", "expected up to 64 letters, digits, _ and -"))
}

fn listed_chat(channels: &ChannelConfigs, named: Option<String>) -> Result<String> {
    let listed = channels.destinations();
    let chat = match (named, &listed[..]) {
        (Some(named), _) => channels.destination(&named),
        (None, [only]) => Some(only.clone()),
        (None, _) => None,
    };
    chat.ok_or_else(|| {
        let error = Error::invalid_field(
            "chat",
            "expected <channel>:<chat id>, with the chat on that channel's allowlist",
        );
        match listed.is_empty() {
            true => error.hint("Add a channel first, with `odinn config channel add`."),
            false => error.hint(format!("Pass --chat with one of {}.", listed.join(", "))),
        }
    })
}
