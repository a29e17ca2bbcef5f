//! The exchanges with an authorization server: discovery, registration, the code and the refresh.
//! rmcp knows the protocol, and Odinn makes the requests.

use std::{sync::Arc, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result},
    json,
    net::{FetchRules, Outbound, Private, is_loopback},
};
use odinn_engine::{gate::Policy, runs::Executor};
use reqwest::{Method, Url};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest, OAuthTokenResponse, StoredCredentials,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::launch::Launch;

/// The code of the error for a grant that will never work again.
pub const REJECTED: &str = "SIGN_IN_REJECTED";
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 1 << 20;

/// The authorization server of one MCP server.
pub struct Authority {
    manager: AuthorizationManager,
    pub token_endpoint: String,
}

/// Who Odinn is there.
pub struct Client {
    pub id: String,
    pub secret: Option<SecretString>,
}

pub struct Tokens {
    pub access: SecretString,
    pub refresh: Option<SecretString>,
    pub seconds: Option<i64>,
}

/// An MCP server names the addresses, so they are held to the rules for a stranger's.
struct Courier {
    outbound: Outbound,
    server_host: String,
    reaches_private: bool,
}

impl Authority {
    pub async fn discover(
        executor: &Executor,
        launch: &Launch,
        challenge: Option<&str>,
    ) -> Result<Self> {
        let url = launch.address(&executor.secrets)?;
        let settings = executor.config.settings();
        let courier = Courier {
            outbound: executor.outbound.clone(),
            server_host: url.host_str().unwrap_or_default().into(),
            reaches_private: is_loopback(&url)
                || settings
                    .get::<Policy>()
                    .security()
                    .web
                    .allow_private_network,
        };
        let mut manager = AuthorizationManager::new_with_oauth_http_client(url, Arc::new(courier))
            .await
            .map_err(failed)?;
        let metadata = manager
            .resolve_metadata_from_challenge(challenge)
            .await
            .map_err(failed)?
            .metadata;
        let token_endpoint = metadata.token_endpoint.clone();
        manager.set_metadata(metadata);
        Ok(Self {
            manager,
            token_endpoint,
        })
    }

    /// Those that the server asks for.
    pub async fn usual_scopes(&self) -> Vec<String> {
        self.manager.select_initial_scopes(&[]).await
    }

    pub async fn register(&mut self, redirect: &str, scopes: &[String]) -> Result<Client> {
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let registered = self
            .manager
            .register_client("Odinn", redirect, &scopes)
            .await
            .map_err(|error| {
                failed(error).hint(
                    "Register Odinn with the service yourself, and give --client-id and --port.",
                )
            })?;
        Ok(Client {
            id: registered.client_id,
            secret: registered.client_secret.map(Into::into),
        })
    }

    pub fn act_as(&mut self, client: &Client, redirect: &str) -> Result<()> {
        let mut config = OAuthClientConfig::new(&client.id, redirect);
        config.client_secret = client
            .secret
            .as_ref()
            .map(|secret| secret.expose_secret().into());
        self.manager.configure_client(config).map_err(failed)
    }

    /// Where the owner's browser has to go.
    pub async fn page(&self, scopes: &[String]) -> Result<Url> {
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let page = self
            .manager
            .get_authorization_url(&scopes)
            .await
            .map_err(failed)?;
        let mut page = Url::parse(&page).map_err(|_| insecure())?;
        // Or an OpenID provider gives no refresh token.
        if scopes.contains(&"offline_access") {
            page.query_pairs_mut().append_pair("prompt", "consent");
        }
        admit(&page).map(|()| page)
    }

    /// `returned` is the address that the browser has come back to.
    pub async fn exchange(&self, returned: &Url) -> Result<Tokens> {
        if let Some((_, error)) = returned.query_pairs().find(|(name, _)| name == "error") {
            return Err(Error::new(Kind::Remote, "the sign-in was refused")
                .about(error)
                .hint("Sign in again."));
        }
        let AuthorizationCallback {
            code,
            csrf_token,
            issuer,
            ..
        } = AuthorizationCallback::from_redirect_url(returned.as_str()).map_err(failed)?;
        let exchanging =
            self.manager
                .exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref());
        exchanging.await.map(Tokens::of).map_err(failed)
    }

    /// The token goes only to the endpoint that `gave` it.
    pub async fn refresh(
        mut self,
        client: &Client,
        gave: &str,
        refresh: &SecretString,
    ) -> Result<Tokens> {
        let tokens = json!({"access_token": "", "token_type": "bearer", "refresh_token": refresh.expose_secret()});
        let stored = StoredCredentials::new(
            client.id.clone(),
            serde_json::from_value(tokens).ok(),
            Vec::new(),
            None,
        );
        let store = InMemoryCredentialStore::new();
        store
            .save(stored.with_issuer(Some(gave.into())))
            .await
            .map_err(failed)?;
        self.manager.set_credential_store(store);
        self.act_as(client, "http://127.0.0.1/")?;
        self.manager
            .refresh_token()
            .await
            .map(Tokens::of)
            .map_err(failed)
    }
}

impl Tokens {
    fn of(reply: OAuthTokenResponse) -> Self {
        let reply = json::to_value(&reply);
        Self {
            access: reply["access_token"].as_str().unwrap_or_default().into(),
            refresh: reply["refresh_token"].as_str().map(Into::into),
            seconds: reply["expires_in"].as_i64(),
        }
    }
}

impl OAuthHttpClient for Courier {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let (head, body) = asked.request.into_parts();
            let follows = asked.redirect_policy == OAuthHttpRedirectPolicy::Follow
                && head.method == Method::GET;
            let rules = FetchRules {
                method: head.method,
                redirects: if follows { 5 } else { 0 },
                private: if self.reaches_private {
                    Private::Any
                } else {
                    Private::Host(&self.server_host)
                },
                admits: Some(&admit),
                starts_at_fixed_origin: true,
                headers: head.headers,
                body: (!body.is_empty()).then(|| String::from_utf8_lossy(&body).into()),
                max_bytes: MAX_REPLY_BYTES,
                ..FetchRules::default()
            };
            let fetching = self
                .outbound
                .fetch(Url::parse(&head.uri.to_string())?, &rules);
            let fetched = self
                .outbound
                .within(PATIENCE, fetching)
                .await
                .map_err(|error| error.to_string())?;
            let mut reply = hyper::Response::new(fetched.body);
            *reply.status_mut() = fetched.status;
            *reply.headers_mut() = fetched.headers;
            Ok(reply)
        })
    }
}

fn admit(url: &Url) -> Result<()> {
    let is_secure = url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    is_secure.then_some(()).ok_or_else(insecure)
}

fn insecure() -> Error {
    Error::new(
        Kind::Remote,
        "a sign-in needs HTTPS, except on this machine",
    )
    .hint("Use the server's https:// address.")
}

fn failed(cause: AuthError) -> Error {
    let error = Error::new(Kind::Remote, "the sign-in failed");
    match cause {
        AuthError::TokenRefreshRejected(_) | AuthError::AuthorizationRequired => {
            error.coded(REJECTED)
        }
        AuthError::DiscoveryRequestFailed { source, .. } => error
            .about(source)
            .hint("Check the network, and try again."),
        cause => error
            .about(cause)
            .hint("Try again, or give the server a token with `odinn mcp add --header`."),
    }
}
