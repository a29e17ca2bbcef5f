//! Text that hides nothing from its reader. No two inputs look the same afterwards.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde::Serialize;

/// What draws nothing, draws as a plain space, reorders text, or is a code for the terminal.
const HIDDEN: &str = r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800--[ \t\n]]";

static IN_JSON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(HIDDEN).expect("the pattern is valid"));

/// A backslash is left alone unless it would read as the start of an escape.
static IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{HIDDEN}|\\x|\\u\{{")).expect("the pattern is valid"));

/// With `\xHH` for a control code or a byte that is no UTF-8, and `\u{H}` for any other hidden
/// character.
pub fn text(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        shown += &escaped(chunk.valid());
        shown.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    shown
}

/// The same on one line, for a name.
pub fn line(name: &str) -> String {
    escaped(name).replace('\n', r"\x0a").replace('\t', r"\x09")
}

/// Indented, and still JSON of the same value.
pub fn json(value: &impl Serialize) -> String {
    let escape = |found: &Captures<'_>| -> String {
        found[0]
            .encode_utf16()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect()
    };
    IN_JSON
        .replace_all(&format!("{:#}", serde_json::json!(value)), escape)
        .into()
}

fn escaped(text: &str) -> Cow<'_, str> {
    IN_TEXT.replace_all(text, |found: &Captures<'_>| {
        let mut characters = found[0].chars();
        match characters.next().map_or(0, u32::from) {
            ascii @ ..0x80 => format!("\\x{ascii:02x}{}", characters.as_str()),
            other => format!("\\u{{{other:x}}}"),
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    const AWKWARD: &str = "([ax5c{}\\\\\"\n\r\t\u{0}\u{1b}\u{7f}\u{85}\u{a0}\u{200b}\u{202e}\u{fe0f}\u{e0041}é界]|\\\\u\\{){0,12}";

    /// What a reader who knows the escapes takes the text for.
    fn read_back(shown: &str) -> Vec<u8> {
        let escape = regex::bytes::Regex::new(r"\\x([0-9a-f]{2})|\\u\{([0-9a-f]+)\}").unwrap();
        let meant = |found: &regex::bytes::Captures<'_>| {
            let digits = found.get(1).or(found.get(2)).unwrap().as_bytes();
            let number = u32::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
            match found.get(1) {
                Some(_) => vec![number as u8],
                None => char::from_u32(number).unwrap().to_string().into_bytes(),
            }
        };
        escape.replace_all(shown.as_bytes(), meant).into()
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let ordinary = "\tprintf(\"caf\u{e9} 界 हिन्दी 😀\\n\");\n";
        assert_eq!(text(ordinary.as_bytes()), ordinary);
        assert_eq!(text(b"caf\xe9\0\r\\x41"), r"caf\xe9\x00\x0d\x5cx41");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_shown_determines_the_input(start in AWKWARD, odd in any::<Option<u8>>(), end in AWKWARD) {
            let bytes = [start.as_bytes(), odd.as_slice(), end.as_bytes()].concat();
            let value = serde_json::json!({&start: [&end]});
            prop_assert_eq!(read_back(&text(&bytes)), bytes.clone());
            prop_assert_eq!(read_back(&line(&start)), start.as_bytes());
            prop_assert_eq!(&serde_json::from_str::<Value>(&json(&value)).unwrap(), &value);
            prop_assert!(!IN_JSON.is_match(&(text(&bytes) + &line(&start) + &json(&value))));
        }
    }
}
