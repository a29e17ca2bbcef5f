//! The web console's files, which are part of the program. They hold no data, so they need no
//! credentials.

use std::io::Read;

use axum::{
    http::{
        HeaderMap, HeaderName,
        header::{
            ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
            REFERRER_POLICY,
        },
    },
    response::{Html, IntoResponse, Response},
};
use flate2::{Compression, bufread::GzEncoder};
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console/app");

pub const PREFIX: &str = "/console/";

/// Only the page's own files load, and only the `markdown` policy can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types markdown";

const SAFEGUARDS: [(HeaderName, &str); 2] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (REFERRER_POLICY, "same-origin"),
];

const TYPES: [(&str, &str); 3] = [
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

pub fn page() -> Response {
    let page = FILES
        .get_file("index.html")
        .and_then(|page| page.contents_utf8())
        .expect("the console has a page");
    (SAFEGUARDS, Html(page)).into_response()
}

pub fn file(path: &str, asked: &HeaderMap) -> Option<Response> {
    let file = FILES.get_file(path.strip_prefix(PREFIX)?)?;
    let (_, media_type) = TYPES
        .into_iter()
        .find(|(ending, _)| path.ends_with(ending))?;
    if asked
        .get(ACCEPT_ENCODING)
        .and_then(|encodings| encodings.to_str().ok())
        .is_some_and(|list| list.contains("gzip"))
    {
        let mut packed = Vec::new();
        GzEncoder::new(file.contents(), Compression::fast())
            .read_to_end(&mut packed)
            .ok()?;
        return Some(
            (
                SAFEGUARDS,
                [(CONTENT_TYPE, media_type), (CONTENT_ENCODING, "gzip")],
                packed,
            )
                .into_response(),
        );
    }
    Some((SAFEGUARDS, [(CONTENT_TYPE, media_type)], file.contents()).into_response())
}
