//! Gathers a request's body or query, and the ids in its path, into one JSON object.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Query, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use odinn_proto::MAX_REQUEST_BYTES;
use schemars::Schema;
use serde_json::Value;

use super::reply::Refusal;
use crate::error::{Error, Kind, Result};
use crate::json::{self, Object};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn reads_query(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD | Method::DELETE)
}

/// `schema` says which of a query's values are numbers or booleans. An id in the path wins.
pub async fn gather(request: Request, schema: impl FnOnce() -> Schema) -> Result<Object, Refusal> {
    let (mut parts, body) = request.into_parts();
    let ids = path_ids(&mut parts).await?;
    let mut input = match parts.uri.query() {
        _ if !reads_query(&parts.method) => json::parse_body(&read(body).await?)?,
        Some(_) => from_query(&parts, &schema())?,
        None => Object::new(),
    };
    input.extend(ids.iter().map(|(name, id)| (name.into(), id.into())));
    Ok(input)
}

async fn path_ids(parts: &mut Parts) -> Result<RawPathParams> {
    let is_escape = |after: &str| {
        after.as_bytes().first_chunk::<2>().is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    let well_formed = parts.uri.path().split('%').skip(1).all(is_escape);
    let ids = RawPathParams::from_request_parts(parts, &()).await.ok().filter(|_| well_formed);
    ids.ok_or_else(|| Error::invalid("the path is not percent-encoded UTF-8").hint("URL-encode the id."))
}

async fn read(body: Body) -> Result<Bytes, Refusal> {
    let too_large = || {
        let error = Error::invalid(format!("the body is larger than {} MiB", MAX_REQUEST_BYTES >> 20));
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error.hint("Send less at once."))
    };
    if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Error::invalid("the body broke off").about(error).into()),
        Err(_) => {
            let error = Error::new(Kind::Timeout, format!("the body did not arrive within {BODY_TIMEOUT:?}"));
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, error))
        }
    }
}

fn from_query(parts: &Parts, schema: &Schema) -> Result<Object> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&parts.uri)
        .map_err(|error| Error::invalid("the query cannot be read").about(error))?;
    let typed = |(name, text): (String, String)| {
        let kinds = &schema.as_value()["properties"][&name]["type"];
        let takes =
            |kind: &str| kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.contains(&kind.into()));
        let value = match serde_json::from_str(&text) {
            Ok(number @ Value::Number(_)) if takes("integer") || takes("number") => number,
            Ok(flag @ Value::Bool(_)) if takes("boolean") => flag,
            _ => Value::String(text),
        };
        (name, value)
    };
    // A form sends its empty fields too.
    Ok(pairs.into_iter().filter(|(_, text)| !text.is_empty()).map(typed).collect())
}
