//! Signing in to a remote server, and staying so. The tokens are variables in `.env`, where the
//! redactor knows them and no backup has them.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use odinn_core::{
    clock::Time,
    digest,
    error::{Error, Kind, Result},
    secrets::{CredentialName, Secrets},
};
use odinn_engine::runs::Executor;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Reached, Servers, lock,
    oauth::{self, Authority, Client, Tokens},
    redirect::Redirect,
    remote::Refusal,
    table::{self, Server, SignIn, Status},
};

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(600);
/// A token that ends within so many milliseconds is renewed first.
const MARGIN_MS: i64 = 30_000;
const ACCESS: &str = "ACCESS_TOKEN";
const REFRESH: &str = "REFRESH_TOKEN";
const CLIENT_SECRET: &str = "CLIENT_SECRET";

/// For a service that registers no client by itself, or gives too little by default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    pub client_id: Option<String>,
    /// The variable that holds that client's secret.
    #[schemars(with = "String")]
    pub client_secret_env: CredentialName,
    /// The browser comes back to `http://127.0.0.1:<port>/callback`. By default, any free one.
    pub port: u16,
    /// Besides those that the server asks for.
    pub scopes: Vec<String>,
}

/// One that waits for the browser. Dropping it ends the wait.
pub struct Login {
    outcome: Shared<BoxFuture<'static, Result<()>>>,
    _on_drop: DropGuard,
}

impl SignIn {
    pub fn asked_for(refusal: Refusal) -> Self {
        Self {
            challenge: refusal.challenge,
            ..Self::default()
        }
    }

    fn challenge(&self) -> Option<&str> {
        Some(&*self.challenge).filter(|challenge| !challenge.is_empty())
    }
}

/// Two servers' names may differ only in what a variable's cannot hold.
fn variable(server: &str, kind: &str) -> String {
    format!("MCP_{server}_{:.8}_{kind}", digest::bare(server))
        .to_uppercase()
        .replace('-', "_")
}

/// In this order. `None` takes a variable out.
async fn store(
    secrets: &Arc<Secrets>,
    server: &str,
    values: Vec<(&'static str, Option<SecretString>)>,
) -> Result<()> {
    let secrets = secrets.clone();
    let server = server.to_owned();
    let store_one = move |(kind, value): (&str, Option<SecretString>)| {
        let name = CredentialName::try_from(variable(&server, kind)).map_err(Error::internal)?;
        match value {
            Some(value) => secrets.store(&name, &value, || Ok(())),
            None if secrets.value(&name).is_some() => secrets.forget(&name),
            None => Ok(()),
        }
    };
    tokio::task::spawn_blocking(move || values.into_iter().try_for_each(store_one)).await?
}

impl Servers {
    /// [`Link::connect`](super::Link::connect), with the server's token if it has one.
    pub async fn reach(
        self: &Arc<Self>,
        executor: &Arc<Executor>,
        server: &Server,
    ) -> Result<Reached> {
        let link = self.link(&server.name);
        let token = || executor.secrets.value(&variable(&server.name, ACCESS));
        let expiry = server
            .sign_in
            .as_ref()
            .and_then(|sign_in| sign_in.expires_at);
        let mut is_due =
            expiry.is_some_and(|expiry| expiry.0 - MARGIN_MS <= executor.clock.now().0);
        let mut used = token();
        loop {
            if is_due {
                self.renew(executor, server, used).await?;
                used = token();
            }
            link.pass.set(used.clone());
            let error = match link.connect(executor, server).await {
                Ok(reached) => return Ok(reached),
                Err(error) => error,
            };
            match link.pass.take_refusal() {
                Some(refusal) if used.is_some() && !is_due && !refusal.wants_scope => is_due = true,
                Some(refusal) => {
                    return Err(self.note_refusal(executor, server, refusal, error).await);
                }
                None => return Err(error),
            }
        }
    }

    /// `error`, unless what lies behind it is that the server wants a sign-in.
    pub(super) async fn explain_refusal(
        self: &Arc<Self>,
        executor: &Executor,
        server: &Server,
        error: Error,
    ) -> Error {
        match self.link(&server.name).pass.take_refusal() {
            Some(refusal) => self.note_refusal(executor, server, refusal, error).await,
            None => error,
        }
    }

    async fn note_refusal(
        self: &Arc<Self>,
        executor: &Executor,
        server: &Server,
        refusal: Refusal,
        error: Error,
    ) -> Error {
        if server.launch.has_own_credential() {
            return Error::new(Kind::Remote, "the MCP server refuses its credential")
                .hint("Mend its Authorization header, or the variable that it names.");
        }
        let before = server.sign_in.as_ref().map(|sign_in| sign_in.status);
        let (status, cause) = match before {
            _ if refusal.wants_scope => (
                Status::Needed,
                "the MCP server wants more rights for this than its sign-in gave",
            ),
            Some(Status::Active | Status::Expired) => {
                (Status::Expired, "the sign-in to the MCP server has expired")
            }
            None | Some(Status::Needed) => (Status::Needed, "the MCP server wants you to sign in"),
        };
        let note = move |server: &mut Server| {
            let sign_in = server.sign_in.get_or_insert_default();
            sign_in.status = status;
            sign_in.challenge = refusal.challenge;
        };
        match self
            .change(
                executor,
                "daemon",
                "sign-in wanted",
                server.name.clone(),
                note,
            )
            .await
        {
            Ok(_) => Error::new(Kind::Remote, cause)
                .hint(format!("Run `odinn mcp login {}`.", server.name)),
            Err(_) => error,
        }
    }

    /// Replaces the token that was `used`, unless another call has done so meanwhile. It outlives
    /// its caller, since the old refresh token may be good for one use only.
    async fn renew(
        self: &Arc<Self>,
        executor: &Arc<Executor>,
        server: &Server,
        used: Option<SecretString>,
    ) -> Result<()> {
        let servers = self.clone();
        let owned = executor.clone();
        let name = server.name.clone();
        let renewing = async move {
            let link = servers.link(&name);
            let _alone = link.renewal.lock().await;
            let present = owned.secrets.value(&variable(&name, ACCESS));
            let [present, used] =
                [&present, &used].map(|token| token.as_ref().map(ExposeSecret::expose_secret));
            if present != used {
                return Ok(());
            }
            servers.refresh(&owned, &name).await
        };
        executor.detach(renewing).await
    }

    async fn refresh(self: &Arc<Self>, executor: &Executor, name: &str) -> Result<()> {
        let server = table::get(&mut *executor.readers.acquire().await?, name).await?;
        let secret = |kind| executor.secrets.value(&variable(name, kind));
        let Some((sign_in, refresh)) = server.sign_in.zip(secret(REFRESH)) else {
            return Ok(());
        };
        let client = Client {
            id: sign_in.client_id.clone(),
            secret: secret(CLIENT_SECRET),
        };
        let authority = Authority::discover(executor, &server.launch, sign_in.challenge()).await?;
        match authority
            .refresh(&client, &sign_in.token_endpoint, &refresh)
            .await
        {
            Ok(tokens) => {
                self.keep(executor, name, "sign-in renewed", sign_in, tokens)
                    .await
            }
            // The server's own refusal then says that the sign-in has expired.
            Err(error) if error.code == Some(oauth::REJECTED) => {
                store(
                    &executor.secrets,
                    name,
                    vec![(REFRESH, None), (ACCESS, None)],
                )
                .await
            }
            Err(error) => Err(error),
        }
    }

    async fn keep(
        self: &Arc<Self>,
        executor: &Executor,
        name: &str,
        what: &'static str,
        sign_in: SignIn,
        tokens: Tokens,
    ) -> Result<()> {
        store(
            &executor.secrets,
            name,
            vec![(REFRESH, tokens.refresh), (ACCESS, Some(tokens.access))],
        )
        .await?;
        let now = executor.clock.now();
        let expires_at = tokens
            .seconds
            .map(|seconds| Time(now.0 + seconds.clamp(0, i32::MAX.into()) * 1000));
        let save = move |server: &mut Server| {
            server.sign_in = Some(SignIn {
                expires_at,
                ..sign_in
            })
        };
        self.change(executor, "daemon", what, name.into(), save)
            .await
            .map(drop)
    }

    /// Gives the page to open in a browser. Once that has come back, `then` is awaited.
    pub async fn begin_login(
        self: &Arc<Self>,
        executor: &Arc<Executor>,
        server: Server,
        terms: Terms,
        stop: CancellationToken,
        then: BoxFuture<'static, Result<()>>,
    ) -> Result<String> {
        let link = self.link(&server.name);
        let earlier = lock(&link.login).take().map(|login| login.outcome);
        if let Some(earlier) = earlier {
            // It may hold the port.
            earlier.await.ok();
        }

        let mut sign_in = server.sign_in.unwrap_or_default();
        let mut authority =
            Authority::discover(executor, &server.launch, sign_in.challenge()).await?;
        sign_in.scopes.extend(terms.scopes);
        sign_in.scopes.extend(authority.usual_scopes().await);
        sign_in.scopes.sort();
        sign_in.scopes.dedup();
        let redirect = Redirect::listen(terms.port).await?;
        let client = match terms.client_id {
            Some(id) => Client {
                id,
                secret: secret_named(&executor.secrets, &terms.client_secret_env)?,
            },
            None => {
                authority
                    .register(redirect.address.as_str(), &sign_in.scopes)
                    .await?
            }
        };
        authority.act_as(&client, redirect.address.as_str())?;
        let page = authority.page(&sign_in.scopes).await?;
        sign_in.status = Status::Active;
        sign_in.client_id = client.id;
        sign_in.token_endpoint = authority.token_endpoint.clone();

        let cancel = stop.child_token();
        let on_drop = cancel.clone().drop_guard();
        let servers = self.clone();
        let owned = executor.clone();
        let link_to_open = page.to_string();
        let finishing = async move {
            let waiting = tokio::time::timeout(TIME_TO_SIGN_IN, redirect.visitor(&page));
            let Some(Ok(Some(visitor))) = cancel.run_until_cancelled(waiting).await else {
                return Err(Error::new(
                    Kind::Timeout,
                    "the browser did not come back from the sign-in",
                )
                .hint("Sign in again, within ten minutes."));
            };
            let saving = async {
                let tokens = authority.exchange(&visitor.url).await?;
                let link = servers.link(&server.name);
                let _alone = link.renewal.lock().await;
                store(
                    &owned.secrets,
                    &server.name,
                    vec![(CLIENT_SECRET, client.secret)],
                )
                .await?;
                servers
                    .keep(&owned, &server.name, "signed in", sign_in, tokens)
                    .await
            };
            let outcome = match saving.await {
                Ok(()) => then.await,
                failure => failure,
            };
            visitor
                .tell(&match &outcome {
                    Ok(()) => "Odinn is signed in. You can close this tab.".into(),
                    Err(error) => format!("Odinn: {}.", owned.secrets.redactor().describe(error)),
                })
                .await;
            outcome
        };
        let outcome = finishing.boxed().shared();
        executor.spawn(outcome.clone().map(drop));
        *lock(&link.login) = Some(Login {
            outcome,
            _on_drop: on_drop,
        });
        Ok(link_to_open)
    }

    /// How the latest one ends.
    pub async fn await_login(&self, name: &str) -> Result<()> {
        let outcome = lock(&self.link(name).login)
            .as_ref()
            .map(|login| login.outcome.clone());
        let none = || Error::conflict("no sign-in has begun").hint("Run `odinn mcp login`.");
        outcome.ok_or_else(none)?.await
    }

    pub async fn forget_tokens(&self, secrets: &Arc<Secrets>, name: &str) -> Result<()> {
        let link = self.link(name);
        lock(&link.login).take();
        let _alone = link.renewal.lock().await;
        link.pass.set(None);
        link.close();
        store(
            secrets,
            name,
            vec![(ACCESS, None), (REFRESH, None), (CLIENT_SECRET, None)],
        )
        .await
    }
}

fn secret_named(secrets: &Secrets, name: &str) -> Result<Option<SecretString>> {
    match secrets.value(name) {
        None if !name.is_empty() => Err(Error::invalid(format!("the variable {name} is not set"))
            .hint(format!("Store it with `odinn config secret set {name}`."))),
        secret => Ok(secret),
    }
}
