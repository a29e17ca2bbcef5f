//! The one place that takes credentials out of text: by known value, by shape and by field name.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;
use serde_json::Value;

use super::literal;
use crate::{error::Error, text};

const MAX_ERROR_CHARS: usize = 1000;

/// What a credential's field or variable name ends in, once case, `-` and `_` are set aside.
const SECRET_NAMES: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "authorization",
    "cookie",
    "credential",
];

/// In each shape, the one group that captures is the credential. Its test tells a real one from
/// code that looks so.
const SHAPES: [(&str, literal::Test); 7] = [
    // A header that nothing but code follows is being looked for, and would take the rest of the
    // file with it.
    (
        r#"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^"'`]|["'`][,+\\\s]*["'`][\w+/]{16}).*?(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|\z))"#,
        literal::always,
    ),
    (
        r"(?i)\b(?:bearer|authorization.?[ ]*[:=][ ]*.?(?:basic|token))[ ]+([a-z0-9._~+/=-]+)",
        literal::is_value,
    ),
    // Base64, unlike the word after "Basic" in a sentence, is not all small letters.
    (
        r"\b(?i:basic)[ ]+([\w+/][a-z]*[A-Z0-9+/=_-][\w.~+/=-]*)",
        literal::is_value,
    ),
    (
        r#"(?i)(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|private)[_-]?key|credentials?|cookie)["']?[ ]*[:=][ ]*("[^"]*"|'[^']*'|[^\s"'&,;]+)"#,
        literal::is_value,
    ),
    (r"://([^\s/?#]+)@", literal::is_user_with_secret),
    (r"\b(eyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*)", literal::always),
    (
        r"\b(sk-[\w-]{12,}|[sr]k_(?:live|test)_\w{10,}|(?:gh[pousr]|github_pat|gsk|hf|npm)_\w{16,}|(?:glpat|xai|xox[a-z])-[\w-]{12,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,})",
        literal::is_random,
    ),
];

static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let any_shape = SHAPES.map(|(shape, _)| format!("(?:{shape})")).join("|");
    Regex::new(&format!("(?-u){any_shape}")).expect("the shapes are valid patterns")
});

/// Where `text` has the shape of a credential.
fn shaped(text: &[u8], spares_code: bool) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut from = 0;
    while SHAPED.is_match_at(text, from)
        && let Some(groups) = SHAPED.captures_at(text, from)
        && let Some((group, (_, is_real))) = groups
            .iter()
            .skip(1)
            .zip(SHAPES)
            .find(|(group, _)| group.is_some())
        && let Some(found) = group
    {
        if !spares_code || is_real(text, found.range()) {
            secrets.push(found.range());
        }
        from = found.end();
    }
    secrets
}

#[derive(Default)]
pub struct Redactor {
    known: Option<AhoCorasick>,
}

impl Redactor {
    pub const MASK: &str = "[redacted]";
    /// Masking a shorter value would shred ordinary words and numbers.
    pub const MIN_KNOWN_BYTES: usize = 8;

    pub fn knowing<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let values = values
            .into_iter()
            .filter(|value| value.len() >= Self::MIN_KNOWN_BYTES);
        let known = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(values);
        Self {
            known: Some(known.expect("the values come from files far below the automaton's limit")),
        }
    }

    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask(text, false)
    }

    /// For what a model reads, where `token = next()` is code and must stay as it is.
    pub fn redact_content<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask(text, true)
    }

    fn mask<'t>(&self, text: &'t str, spares_code: bool) -> Cow<'t, str> {
        let by_value = self
            .known
            .iter()
            .flat_map(|known| known.find_iter(text))
            .map(|found| found.range());
        let mut secrets: Vec<_> = by_value
            .chain(shaped(text.as_bytes(), spares_code))
            .collect();
        if secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        secrets.sort_by_key(|secret| secret.start);
        let mut redacted = String::new();
        let mut copied = 0;
        for secret in secrets {
            if secret.start >= copied {
                redacted.extend([
                    &text[copied..text.floor_char_boundary(secret.start).max(copied)],
                    Self::MASK,
                ]);
            }
            copied = copied.max(text.ceil_char_boundary(secret.end));
        }
        Cow::Owned(redacted + &text[copied..])
    }

    /// [`Self::redact_content`] for each string in `value`.
    pub fn redact_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.redact_content(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_within(item)),
            Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| self.redact_within(field)),
            _ => {}
        }
    }

    /// An error as a caller may see it. One that quotes a huge input is cut short.
    pub fn describe(&self, error: &Error) -> String {
        text::first_chars(&self.redact(&error.to_string()), MAX_ERROR_CHARS).to_owned()
    }

    /// Whether a field of this name holds a credential, whatever its value looks like.
    pub fn is_secret_field(name: &str) -> bool {
        let letters: String = name.chars().filter(|c| !matches!(c, '-' | '_')).collect();
        let letters = letters.to_ascii_lowercase();
        // Plurals count too, but `tokens` are what a model uses up.
        let singular = letters
            .strip_suffix('s')
            .filter(|singular| !singular.ends_with("token"));
        SECRET_NAMES
            .iter()
            .any(|ending| singular.unwrap_or(&letters).ends_with(ending))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn shapes() {
        for (text, expected) in [
            (
                "send Bearer abc.DEF-1 along",
                "send Bearer [redacted] along",
            ),
            ("Basic dXNlcjpwdw== ok", "Basic [redacted] ok"),
            (
                "Authorization: Basic abcd",
                "Authorization: Basic [redacted]",
            ),
            (
                "?user=a&password=p%40ss&x=1",
                "?user=a&password=[redacted]&x=1",
            ),
            (r#"{"api_key": "two words"}"#, r#"{"api_key": [redacted]}"#),
            ("DB_PASSWORD=界界 next", "DB_PASSWORD=[redacted] next"),
            (
                "postgres://me:p@ss@db.example/x",
                "postgres://[redacted]@db.example/x",
            ),
            (
                "a -----BEGIN RSA PRIVATE KEY-----\nxx\n-----END RSA PRIVATE KEY----- b",
                "a [redacted] b",
            ),
            ("cut -----BEGIN PRIVATE KEY-----\nxx", "cut [redacted]"),
            ("eyJhbGciOiJ9.eyJzdWIiOiJ9.c2ln", "[redacted]"),
            (
                "sk-made-up-0123456789 ghp_0123456789abcdefgh AKIA0123456789ABCDEF",
                "[redacted] [redacted] [redacted]",
            ),
        ] {
            assert_eq!(Redactor::default().redact(text), expected);
        }
        for text in [
            "Basic arithmetic",
            "a task-oriented-architecture",
            "totalTokens: 5",
            "https://a.example/@me",
        ] {
            assert_eq!(Redactor::default().redact(text), text);
        }
    }

    #[test]
    fn content_keeps_its_code() {
        for code in [
            "fn f(token: &str, api_key: Option<K>) { let token = next(it); if token == \"a\" { secret = self.secret; } }",
            "bearer token",
            r#"f"postgresql://{user}:{password}@{host}""#,
            "`redis://${user}:${pass}@cache`",
            "postgres://app:$DB_PASSWORD@db",
            "amqp://%s:%s@%s",
            "mysql://user:<password>@host",
            "postgres://user:password@localhost",
            "ssh://git@host/repo.git",
            "    password=password\n",
            "    token=self.oauth2_token\n",
            "secret: Uint8Array;",
            "api_key: ed25519::Key,",
            r#"API_KEY = "OPENAI_API_KEY""#,
            r#"password = "%(password)s""#,
            r#"if pem.starts_with("-----BEGIN PRIVATE KEY-----") { parse(pem) }"#,
            r#"<div class="sk-folding-cube-large">"#,
            "from hub import hf_hub_download_with_retries",
        ] {
            assert_eq!(Redactor::default().redact_content(code), code);
        }
    }

    #[test]
    fn content_loses_its_credentials() {
        for secret in [
            "password = 'open sesame'",
            "DB_PASSWORD=opensesame\n",
            "DB_PASSWORD=sesame_secret\n",
            "token: sesame42",
            "Bearer sesame.42",
            "postgres://app:sesame@db",
            "postgres://{user}:sesame@db",
            "postgres://app:se$sesame%40x@db",
            "https://0123456789abcdefsesame@git.example",
            "https://0123456789abcdefsesame:${EMPTY}@git.example",
            "-----BEGIN PRIVATE KEY-----\nsesameMIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
            r#""-----BEGIN PRIVATE KEY-----\nsesameMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----""#,
            r#"is("-----BEGIN PRIVATE KEY-----"); password = "open sesame""#,
            "sk-sesame0123456789",
        ] {
            assert!(
                !Redactor::default()
                    .redact_content(secret)
                    .contains("sesame"),
                "{secret}"
            );
        }
    }

    #[test]
    fn field_names() {
        for name in [
            "password",
            "API-Key",
            "client_secret",
            "capabilityToken",
            "credentials",
            "Authorization",
        ] {
            assert!(Redactor::is_secret_field(name), "{name}");
        }
        for name in ["totalTokens", "apiKeyEnv", "key", "path"] {
            assert!(!Redactor::is_secret_field(name), "{name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_known_value_never_survives(before in "(.|Bearer |token=|://){0,6}", after in ".{0,8}", value in "[a-z界 ]{8,20}") {
            let redacted = Redactor::knowing([value.as_str()]).redact(&format!("{before}{value}{after}")).into_owned();
            prop_assert!(!redacted.contains(&value));
        }
    }
}
