use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use odinn_core::error::Result;
use odinn_engine::runs::RunId;

use crate::{admin::settings::Editor, services::Services};

/// What a handler knows of its request, apart from the input.
#[derive(Clone)]
pub struct Context {
    pub services: Arc<Services>,
    pub request_id: Arc<str>,
    idempotency_key: Option<HeaderValue>,
    pub last_event_id: Option<HeaderValue>,
}

impl Context {
    pub const ACTOR: &str = "gateway";

    /// Whoever holds a credential can replace the whole configuration, so nothing is left to
    /// confirm.
    pub const EDITOR: Editor = Editor {
        actor: Self::ACTOR,
        impact_confirmed: true,
    };

    pub fn new(services: Arc<Services>, request_id: Arc<str>, headers: &HeaderMap) -> Self {
        let [idempotency_key, last_event_id] =
            ["idempotency-key", "last-event-id"].map(|name| headers.get(name).cloned());
        Self {
            services,
            request_id,
            idempotency_key,
            last_event_id,
        }
    }

    /// The id in the body, else the `Idempotency-Key` header.
    pub fn id_or_key(&self, id: Option<RunId>) -> Result<Option<RunId>> {
        let (None, Some(key)) = (&id, &self.idempotency_key) else {
            return Ok(id);
        };
        let key = RunId::try_from(String::from_utf8_lossy(key.as_bytes()).into_owned());
        key.map(Some)
            .map_err(|error| error.within("Idempotency-Key"))
    }
}
