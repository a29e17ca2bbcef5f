//! Signing in to Microsoft by the device flow, and staying so.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use odinn_core::{
    error::{Context, Error, Kind, Result},
    net::FetchRules,
    secrets::{CredentialName, Secrets},
};
use reqwest::{
    Method, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::outside::{
    RemoteContext,
    remote::{DEADLINE, MAX_BYTES, text_of},
};

pub const REFRESH_TOKEN: &str = "ODINN_MICROSOFT_GRAPH_REFRESH_TOKEN";
pub const AGAIN: &str = "Run `odinn config integration login microsoft-graph`.";

const ORIGIN: &str = "https://login.microsoftonline.com";
const SCOPES: &str = "offline_access User.Read Mail.Read Calendars.Read";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// A token that ends this soon is renewed first.
const MARGIN: Duration = Duration::from_secs(120);
const LONGEST_WAIT_SECONDS: u64 = 1800;

/// The access token is only ever here. Whoever holds it renews it, so there is one renewal at a time.
#[derive(Default)]
pub struct SignIn {
    access: tokio::sync::Mutex<Option<(SecretString, Instant)>>,
    problem: Mutex<Option<Error>>,
}

/// A registration in Microsoft Entra that allows public client flows.
pub struct App {
    pub client_id: String,
    /// Empty for any.
    pub tenant: String,
}

/// What the owner has to type, and where.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    user_code: String,
    url: String,
    #[serde(skip)]
    device_code: String,
    #[serde(skip)]
    interval: Duration,
    #[serde(skip)]
    ends: Instant,
}

impl App {
    pub async fn invite(&self, context: &RemoteContext) -> Result<Invitation> {
        let reply = self
            .post(context, "devicecode", &[("scope", SCOPES)])
            .await?;
        let seconds = |field: &str, usual| {
            Duration::from_secs(
                reply[field]
                    .as_u64()
                    .unwrap_or(usual)
                    .min(LONGEST_WAIT_SECONDS),
            )
        };
        let read = || {
            Some(Invitation {
                user_code: text_of(&reply["user_code"], 64)?,
                url: text_of(&reply["verification_uri"], 1024)?,
                device_code: reply["device_code"].as_str()?.into(),
                interval: seconds("interval", 5),
                ends: Instant::now() + seconds("expires_in", 900),
            })
        };
        read().ok_or_else(|| {
            refused(&reply).hint(
                "Check --client-id and --tenant, and that the app allows public client flows.",
            )
        })
    }

    async fn post(
        &self,
        context: &RemoteContext,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<Value> {
        let tenant = if self.tenant.is_empty() {
            "common"
        } else {
            &self.tenant
        };
        let mut url = Url::parse(ORIGIN).context("form the request")?;
        url.path_segments_mut()
            .expect("it is an HTTPS address")
            .extend([tenant, "oauth2", "v2.0", endpoint]);
        let mut form = url.clone();
        form.query_pairs_mut()
            .append_pair("client_id", &self.client_id)
            .extend_pairs(fields);
        let rules = FetchRules {
            method: Method::POST,
            headers: HeaderMap::from_iter([(
                CONTENT_TYPE,
                HeaderValue::from_static("application/x-www-form-urlencoded"),
            )]),
            body: form.query().map(Into::into),
            max_bytes: MAX_BYTES,
            ..FetchRules::default()
        };
        let outbound = &context.world.outbound;
        let reply = outbound
            .within(DEADLINE, outbound.fetch(url, &rules))
            .await?;
        Ok(serde_json::from_slice(&reply.body).unwrap_or_default())
    }
}

impl SignIn {
    /// Returns once the owner has signed in.
    pub async fn finish(
        &self,
        context: &RemoteContext,
        app: &App,
        mut invitation: Invitation,
    ) -> Result<()> {
        while Instant::now() < invitation.ends {
            tokio::time::sleep(invitation.interval).await;
            let reply = app
                .post(
                    context,
                    "token",
                    &[
                        ("grant_type", DEVICE_GRANT),
                        ("device_code", &invitation.device_code),
                    ],
                )
                .await?;
            match reply["error"].as_str() {
                Some("authorization_pending") => {}
                Some("slow_down") => invitation.interval += Duration::from_secs(5),
                Some("expired_token") => break,
                _ => {
                    let mut access = self.access.lock().await;
                    *access = Some(self.keep(&context.secrets, &reply).await?);
                    return Ok(());
                }
            }
        }
        Err(Error::new(Kind::Timeout, "the code was not entered in time").hint(AGAIN))
    }

    pub(super) async fn token(&self, context: &RemoteContext) -> Result<SecretString> {
        let mut access = self.access.lock().await;
        if let Some((token, _)) = access
            .as_ref()
            .filter(|(_, ends)| Instant::now() + MARGIN < *ends)
        {
            return Ok(token.clone());
        }
        let config = &context.config().microsoft_graph;
        let app = App {
            client_id: config.client_id.clone(),
            tenant: config.tenant.clone(),
        };
        let ended = || Error::new(Kind::Remote, "the sign-in to Microsoft has ended").hint(AGAIN);
        let refresh = context.secrets.value(REFRESH_TOKEN).ok_or_else(ended)?;
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh.expose_secret()),
            ("scope", SCOPES),
        ];
        let reply = app.post(context, "token", &fields).await?;
        if matches!(
            reply["error"].as_str(),
            Some("invalid_grant" | "interaction_required")
        ) {
            self.note(Some(ended()));
            return Err(ended());
        }
        Ok(access
            .insert(self.keep(&context.secrets, &reply).await?)
            .0
            .clone())
    }

    pub(super) async fn drop_token(&self) {
        self.access.lock().await.take();
    }

    pub fn problem(&self) -> Option<Error> {
        self.problem
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn note(&self, problem: Option<Error>) {
        *self.problem.lock().unwrap_or_else(PoisonError::into_inner) = problem;
    }

    /// Stores the refresh token, and gives the access token with its end.
    async fn keep(&self, secrets: &Arc<Secrets>, reply: &Value) -> Result<(SecretString, Instant)> {
        let access = reply["access_token"]
            .as_str()
            .ok_or_else(|| refused(reply).hint(AGAIN))?;
        if let Some(refresh) = reply["refresh_token"].as_str().map(SecretString::from) {
            let name =
                CredentialName::try_from(REFRESH_TOKEN.to_owned()).map_err(Error::internal)?;
            let secrets = secrets.clone();
            tokio::task::spawn_blocking(move || secrets.store(&name, &refresh, || Ok(())))
                .await??;
        }
        self.note(None);
        let seconds = reply["expires_in"].as_u64().unwrap_or_default().min(86_400);
        Ok((access.into(), Instant::now() + Duration::from_secs(seconds)))
    }
}

fn refused(reply: &Value) -> Error {
    Error::new(Kind::Remote, "Microsoft refused the sign-in")
        .about(text_of(&reply["error"], 64).unwrap_or("no reason given".into()))
}
