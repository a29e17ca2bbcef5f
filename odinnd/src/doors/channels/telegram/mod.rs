//! Telegram's Bot API, by long polling. The token is part of each URL, so no error quotes one.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use odinn_core::{
    error::{Error, Kind},
    json,
    net::{FetchRules, Outbound},
    secrets::Secrets,
};
use odinn_domains::channels::config::{Address, ChannelConfig};
use odinn_proto::MAX_ATTACHED_BYTES;
use reqwest::{
    Method, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::service::{Account, Arrival, Incoming, IncomingFile, Press, Service, ServiceError};

const ORIGIN: &str = "https://api.telegram.org";
const MAX_REPLY_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(60);

pub struct Telegram {
    api: Api,
    me: User,
    /// Set only until it has confirmed a batch, since update ids may start afresh after a silent
    /// week.
    offset: Mutex<Option<i64>>,
}

struct Api {
    outbound: Outbound,
    secrets: Arc<Secrets>,
    config: ChannelConfig,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    #[serde(default)]
    username: String,
    can_read_all_group_messages: Option<bool>,
}

#[derive(Deserialize)]
struct Message {
    message_id: i64,
    from: User,
    chat: Chat,
    #[serde(alias = "caption")]
    text: Option<String>,
    document: Option<File>,
    /// Its sizes, the largest last.
    #[serde(default)]
    photo: Vec<File>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    #[serde(default)]
    reply_to_message: Value,
    forward_origin: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "file_id")]
    id: String,
    #[serde(rename = "file_name")]
    name: Option<String>,
    #[serde(rename = "file_size", default)]
    bytes: usize,
    #[serde(rename = "file_path", default)]
    path: String,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    r#type: String,
}

#[derive(Deserialize)]
struct Callback {
    id: String,
    from: User,
    data: String,
    #[serde(default)]
    message: Value,
}

impl Telegram {
    fn address_of(&self, message: &Message) -> Address {
        let thread = message
            .message_thread_id
            .filter(|_| message.is_topic_message);
        Address {
            channel: self.api.config.name.clone(),
            chat: message.chat.id,
            thread,
        }
    }

    fn offset(&self) -> std::sync::MutexGuard<'_, Option<i64>> {
        self.offset.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` for an update of a kind, or from a sender, that Odinn has no use for.
    fn read(&self, update: &Value) -> Option<Arrival> {
        if let Ok(Callback {
            id,
            from,
            data,
            message,
        }) = Callback::deserialize(&update["callback_query"])
        {
            let (answer, approval_id) = data.split_once(':')?;
            return Some(Arrival::Press(Press {
                id,
                from: from.id,
                address: Message::deserialize(&message)
                    .ok()
                    .map(|message| self.address_of(&message)),
                approval_id: approval_id.into(),
                approves: answer == "approve",
            }));
        }
        let mut message = Message::deserialize(&update["message"]).ok()?;
        if let Some(new_chat) = update["message"]["migrate_to_chat_id"].as_i64() {
            return Some(Arrival::Moved {
                old_chat: message.chat.id,
                new_chat,
            });
        }
        let words = message.text.iter().flat_map(|text| text.split('@').skip(1));
        let mut names = words.filter_map(|rest| {
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
        });
        let is_addressed = message.chat.r#type == "private"
            || message.reply_to_message["from"]["id"] == self.me.id
            || names.any(|name| name.eq_ignore_ascii_case(&self.me.username));
        let file = message
            .document
            .take()
            .or(message.photo.pop())
            .map(|file| IncomingFile {
                id: file.id,
                name: file.name.unwrap_or_else(|| "photo".into()),
                bytes: file.bytes,
            });
        Some(Arrival::Message(Incoming {
            file,
            id: format!("{}:{}:{}", self.me.id, message.chat.id, message.message_id),
            from: message.from.id,
            address: self.address_of(&message),
            is_addressed,
            is_forwarded: message.forward_origin.is_some(),
            replies_to: message.reply_to_message["message_id"].as_i64(),
            text: message.text,
        }))
    }
}

impl Service for Telegram {
    const TYPE: &str = "telegram";
    const MAX_UNITS: usize = 4096;

    async fn connect(account: Account) -> Result<Self, ServiceError> {
        let api = Api {
            outbound: account.outbound,
            secrets: account.secrets,
            config: account.config,
        };
        Ok(Self {
            me: api.call("getMe", json!({}), PATIENCE).await?,
            api,
            offset: Mutex::default(),
        })
    }

    fn has_privacy_mode(&self) -> bool {
        self.me.can_read_all_group_messages == Some(false)
    }

    async fn receive(&self) -> Result<Vec<Arrival>, ServiceError> {
        let seconds = self.api.config.poll_timeout_seconds.get() as u64;
        let asking = json!({
            "offset": *self.offset(),
            "timeout": seconds,
            "allowed_updates": ["message", "callback_query"],
        });
        let updates: Vec<Value> = self
            .api
            .call(
                "getUpdates",
                asking,
                Duration::from_secs(seconds) + PATIENCE,
            )
            .await?;
        *self.offset() = updates
            .iter()
            .filter_map(|update| update["update_id"].as_i64()?.checked_add(1))
            .max();
        Ok(updates
            .iter()
            .filter_map(|update| self.read(update))
            .collect())
    }

    async fn download(&self, file: &IncomingFile) -> Result<Vec<u8>, ServiceError> {
        let found: File = self
            .api
            .call("getFile", json!({"file_id": file.id}), PATIENCE)
            .await?;
        let url = self.api.url("file/", &found.path)?;
        let rules = FetchRules {
            max_bytes: MAX_ATTACHED_BYTES as u64,
            ..FetchRules::default()
        };
        let outbound = &self.api.outbound;
        let fetched = outbound
            .within(DOWNLOAD_PATIENCE, outbound.fetch(url, &rules))
            .await
            .map_err(|error| ServiceError::Passing(error, None))?;
        if !fetched.status.is_success() {
            return Err(ServiceError::Refused(Error::new(
                Kind::Remote,
                format!("Telegram answered {}", fetched.status.as_u16()),
            )));
        }
        Ok(fetched.body)
    }

    async fn send(
        &self,
        to: &Address,
        text: &str,
        approval_id: Option<&str>,
    ) -> Result<i64, ServiceError> {
        let buttons = approval_id.map(|id| {
            let button = |label: &str| {
                json!({
                    "text": label,
                    "callback_data": format!("{}:{id}", label.to_lowercase()),
                })
            };
            json!({"inline_keyboard": [[button("Approve"), button("Deny")]]})
        });
        // For a preview Telegram would fetch the link, which a model could use to send words
        // elsewhere.
        let message = json!({
            "chat_id": to.chat, "message_thread_id": to.thread, "text": text,
            "link_preview_options": {"is_disabled": true}, "reply_markup": buttons,
        });
        let sent: Value = self.api.call("sendMessage", message, PATIENCE).await?;
        Ok(sent["message_id"].as_i64().unwrap_or_default())
    }

    async fn remove_buttons(&self, at: &Address, message_id: i64) -> Result<(), ServiceError> {
        let message = json!({"chat_id": at.chat, "message_id": message_id});
        self.api
            .call::<IgnoredAny>("editMessageReplyMarkup", message, PATIENCE)
            .await
            .map(drop)
    }

    async fn acknowledge(&self, press: &Press, text: &str) -> Result<(), ServiceError> {
        let answer = json!({"callback_query_id": press.id, "text": text});
        self.api
            .call::<IgnoredAny>("answerCallbackQuery", answer, PATIENCE)
            .await
            .map(drop)
    }
}

impl Api {
    fn url(&self, prefix: &str, path: &str) -> Result<Url, ServiceError> {
        let name = &*self.config.token_env;
        let token = self
            .secrets
            .value(name)
            .filter(|token| odinn_core::text::is_name(token.expose_secret(), ":_-", 1..=256));
        token
            .and_then(|token| {
                Url::parse(&format!(
                    "{ORIGIN}/{prefix}bot{}/{path}",
                    token.expose_secret()
                ))
                .ok()
            })
            .ok_or_else(|| {
                let error = Error::invalid(format!("the variable {name} holds no bot token"));
                ServiceError::Credential(
                    error.hint(format!("Store it with `odinn config secret set {name}`.")),
                )
            })
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        fields: Value,
        patience: Duration,
    ) -> Result<T, ServiceError> {
        let mut fields = json::to_object(&fields);
        fields.retain(|_, value| !value.is_null());
        let rules = FetchRules {
            method: Method::POST,
            headers: HeaderMap::from_iter([(
                CONTENT_TYPE,
                HeaderValue::from_static("application/json"),
            )]),
            body: Some(json::to_string(&fields)),
            max_bytes: MAX_REPLY_BYTES,
            ..FetchRules::default()
        };
        let fetched = self
            .outbound
            .within(patience, self.outbound.fetch(self.url("", method)?, &rules))
            .await;
        let fetched = fetched.map_err(|error| ServiceError::Passing(error, None))?;
        let reply: Value = serde_json::from_slice(&fetched.body).unwrap_or_default();
        let failure = |cause: &str| {
            Error::new(
                Kind::Remote,
                format!("Telegram answered {}: {cause}", fetched.status.as_u16()),
            )
        };
        Err(match fetched.status.as_u16() {
            200 => {
                return T::deserialize(&reply["result"])
                    .map_err(|_| ServiceError::Passing(failure("its reply is malformed"), None));
            }
            401 | 404 => ServiceError::Credential(
                failure("it does not know this token").hint("Store the one that BotFather gave."),
            ),
            409 => ServiceError::Passing(
                failure("another program polls this bot, or it has a webhook")
                    .hint("Stop that one."),
                None,
            ),
            429 => {
                let seconds = reply["parameters"]["retry_after"]
                    .as_u64()
                    .or_else(|| fetched.header("retry-after")?.parse().ok());
                ServiceError::Passing(
                    failure("too many requests"),
                    Some(
                        seconds
                            .and_then(|seconds| seconds.try_into().ok())
                            .unwrap_or(1),
                    ),
                )
            }
            400..500 => match reply["parameters"]["migrate_to_chat_id"].as_i64() {
                Some(new_chat) => ServiceError::Moved(new_chat),
                None => ServiceError::Refused(failure(
                    "it refuses the request, or the chat has blocked the bot",
                )),
            },
            _ => ServiceError::Passing(failure("it is not available"), None),
        })
    }
}
