//! Telling a credential from code that has its shape. A model that is shown `[redacted]` for code
//! cannot edit it.

use std::ops::Range;

use super::Redactor;

/// Whether what a shape has found in a text is a real credential.
pub type Test = fn(&[u8], Range<usize>) -> bool;

const MIN_VALUE_BYTES: usize = 6;
/// A user's name that is longer, and has a digit, is a token in its place.
const MAX_NAME_BYTES: usize = 16;

pub fn always(_: &[u8], _: Range<usize>) -> bool {
    true
}

/// A name such as `hf_hub_download_with_retries` has small letters alone, which no issued key has.
pub fn is_random(text: &[u8], found: Range<usize>) -> bool {
    text[found]
        .iter()
        .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

/// A quoted string, a word with a digit, or the whole right side of `NAME=value`, unless it names
/// something.
pub fn is_value(text: &[u8], found: Range<usize>) -> bool {
    let before = &text[..found.start];
    let value = String::from_utf8_lossy(&text[found.clone()]);
    if value.len() < MIN_VALUE_BYTES {
        return false;
    }
    if value.starts_with(['"', '\'']) {
        let inner = value.trim_matches(['"', '\'']);
        return !inner.contains(['{', '$']) && !is_placeholder(inner) && !names_a_variable(inner);
    }
    let is_setting =
        before.ends_with(b"=") && matches!(text.get(found.end), None | Some(b'\r' | b'\n'));
    let is_passed_on = before
        .strip_suffix(b"=")
        .is_some_and(|name| name.ends_with(value.as_bytes()));
    let is_field = value.contains('.') && Redactor::is_secret_field(&value);
    let is_type = value.contains("::") || value.ends_with("Array");
    let is_code = value.contains(['(', ')', '[', ']', '{', '}', '<', '>', '$'])
        || is_passed_on
        || is_field
        || is_type;
    !is_code && (is_setting || value.contains(|c: char| c.is_ascii_digit()))
}

/// What stands before the `@` of a URL.
pub fn is_user_with_secret(text: &[u8], found: Range<usize>) -> bool {
    let written = String::from_utf8_lossy(&text[found]);
    let (user, password) = written.split_once(':').unwrap_or((&written, ""));
    let is_token = user.len() > MAX_NAME_BYTES
        && user.contains(|c: char| c.is_ascii_digit())
        && !is_placeholder(user);
    let is_example =
        ["password", "pass", "passwd"].contains(&password.to_ascii_lowercase().as_str());
    is_token || !(password.is_empty() || is_example || is_placeholder(password))
}

/// A gap for a value in some language's template: `{x}`, `${x}`, `$X`, `%s`, `%(x)s`, `<x>` or
/// `***`.
fn is_placeholder(text: &str) -> bool {
    let is_wrapped = |start: &str, end: &str| text.starts_with(start) && text.ends_with(end);
    let wrappers = [
        ("{", "}"),
        ("${", "}"),
        ("$(", ")"),
        ("%(", ")s"),
        ("<", ">"),
        ("[", "]"),
    ];
    let is_variable =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    wrappers.iter().any(|(start, end)| is_wrapped(start, end))
        || text.strip_prefix('$').is_some_and(is_variable)
        || ["%s", "%v"].contains(&text)
        || text.chars().all(|c| c == '*')
}

/// Such as `OPENAI_API_KEY`.
fn names_a_variable(text: &str) -> bool {
    text.contains('_')
        && text.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        && Redactor::is_secret_field(text)
}
