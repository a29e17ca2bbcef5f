//! Gathers a request's body or query, and the ids in its path, into one JSON object.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, Query, RawPathParams, Request},
    http::{Method, StatusCode, request::Parts},
};
use http_body_util::BodyExt;
use odinn_core::{
    error::{Error, Kind, Result},
    json::{self, Object},
};
use odinn_proto::MAX_REQUEST_BYTES;
use schemars::Schema;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::reply::Refusal;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A body up to this size never waits for another.
const SMALL_BYTES: usize = 64 << 10;

/// In bytes, for all larger bodies that are on their way in.
static BODY_BUDGET: Semaphore = Semaphore::const_new(3 * MAX_REQUEST_BYTES);

pub fn reads_query(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD | Method::DELETE)
}

/// `schema` says which of a query's values are numbers or booleans. An id in the path wins.
pub async fn gather(request: Request, schema: impl FnOnce() -> Schema) -> Result<Object, Refusal> {
    let (mut parts, body) = request.into_parts();
    let ids = path_ids(&mut parts).await?;
    let mut input = match parts.uri.query() {
        _ if !reads_query(&parts.method) => {
            json::parse_body(&read_bytes(body, MAX_REQUEST_BYTES).await?)?
        }
        Some(_) => from_query(&parts, &schema())?,
        None => Object::new(),
    };
    input.extend(ids.iter().map(|(name, id)| (name.into(), id.into())));
    Ok(input)
}

async fn path_ids(parts: &mut Parts) -> Result<RawPathParams> {
    let is_escape = |after: &str| {
        after
            .as_bytes()
            .first_chunk::<2>()
            .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    let well_formed = parts.uri.path().split('%').skip(1).all(is_escape);
    let ids = RawPathParams::from_request_parts(parts, &())
        .await
        .ok()
        .filter(|_| well_formed);
    ids.ok_or_else(|| {
        Error::invalid("the path is not percent-encoded UTF-8").hint("URL-encode the id.")
    })
}

pub async fn read_bytes(body: Body, limit: usize) -> Result<Vec<u8>, Refusal> {
    tokio::time::timeout(BODY_TIMEOUT, read_in_turn(body, limit))
        .await
        .unwrap_or_else(|_| {
            let error = Error::new(
                Kind::Timeout,
                format!("the body did not arrive within {BODY_TIMEOUT:?}"),
            );
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, error))
        })
}

/// A large body is left with its sender until there is room for all of it.
async fn read_in_turn(mut body: Body, limit: usize) -> Result<Vec<u8>, Refusal> {
    let too_large = || {
        let error = Error::invalid(match limit >> 20 {
            0 => format!("the body is larger than {} KiB", limit >> 10),
            mebibytes => format!("the body is larger than {mebibytes} MiB"),
        });
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            error.hint("Send less at once."),
        )
    };
    let most = body
        .size_hint()
        .exact()
        .map_or(limit, |stated| stated as usize);
    if most > limit {
        // Or a sender that is still writing would see a broken pipe, and not the reason.
        while most <= MAX_REQUEST_BYTES && matches!(body.frame().await, Some(Ok(_))) {}
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut room = None;
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(|error| Error::invalid("the body broke off").about(error))?;
        let piece = piece.into_data().unwrap_or_default();
        if bytes.len() + piece.len() > most {
            return Err(too_large());
        }
        if room.is_none() && bytes.len() + piece.len() > SMALL_BYTES {
            room = BODY_BUDGET.acquire_many(most as u32).await.ok();
            bytes.reserve_exact(most - bytes.len());
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

fn from_query(parts: &Parts, schema: &Schema) -> Result<Object> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&parts.uri)
        .map_err(|error| Error::invalid("the query cannot be read").about(error))?;
    let typed = |(name, text): (String, String)| {
        let kinds = &schema.as_value()["properties"][&name]["type"];
        let takes = |kind: &str| {
            kinds == kind
                || kinds
                    .as_array()
                    .is_some_and(|kinds| kinds.contains(&kind.into()))
        };
        let value = match serde_json::from_str(&text) {
            Ok(number @ Value::Number(_)) if takes("integer") || takes("number") => number,
            Ok(flag @ Value::Bool(_)) if takes("boolean") => flag,
            _ => Value::String(text),
        };
        (name, value)
    };
    // A form sends its empty fields too.
    Ok(pairs
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(typed)
        .collect())
}
