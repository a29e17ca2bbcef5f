//! Signing a browser in. The cookie is a secret of its own, and ends with the process.

use std::sync::{Mutex, PoisonError};

use axum::{
    http::{
        HeaderMap, StatusCode,
        header::{COOKIE, SET_COOKIE},
    },
    response::{IntoResponse, Redirect, Response},
};
use odinn_core::{error::Error, secrets::Token};

use super::{console, peer::Owner, reply::Refusal};
use crate::services::ConsoleLogin;

const COOKIE_PREFIX: &str = "odinn_gateway_token=";
const LINK_PREFIX: &str = "login=";

pub struct Login {
    cookie: Token,
    link: Mutex<Option<Token>>,
}

impl Default for Login {
    fn default() -> Self {
        Self {
            cookie: Token::random(),
            link: Mutex::default(),
        }
    }
}

impl Login {
    pub fn new_link_query(&self) -> String {
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        format!("{LINK_PREFIX}{}", link.insert(Token::random()).expose())
    }

    pub fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let pairs = headers
            .get_all(COOKIE)
            .iter()
            .flat_map(|header| header.as_bytes().split(|&byte| byte == b';'));
        let mut offered = pairs.filter_map(|pair| {
            str::from_utf8(pair)
                .ok()?
                .trim()
                .strip_prefix(COOKIE_PREFIX)
        });
        offered.any(|offered| self.cookie.matches(offered))
    }

    /// Answers `GET /`.
    pub fn home(&self, owner: Owner, mode: ConsoleLogin, query: Option<&str>) -> Response {
        if owner == Owner::Other {
            return other_user().into_response();
        }
        let cookie = [(
            SET_COOKIE,
            format!(
                "{COOKIE_PREFIX}{}; HttpOnly; SameSite=Strict; Path=/",
                self.cookie.expose()
            ),
        )];
        if query
            .and_then(|query| query.strip_prefix(LINK_PREFIX))
            .is_some_and(|offered| self.use_link(offered))
        {
            return (cookie, Redirect::to("/")).into_response();
        }
        let signs_in = owner == Owner::Same && mode == ConsoleLogin::Auto;
        (signs_in.then_some(cookie), console::page()).into_response()
    }

    fn use_link(&self, offered: &str) -> bool {
        self.link
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|link| link.matches(offered))
            .is_some()
    }
}

pub fn other_user() -> Refusal {
    let error = Error::invalid("this connection belongs to another user of this machine");
    Refusal::new(
        StatusCode::FORBIDDEN,
        error.hint("Connect as the user who runs Odinn."),
    )
}
