//! `<state>/.env`: one `NAME=value` a line.

use std::io;

use secrecy::SecretString;

use crate::{error::Error, text};

pub type Variable = (String, SecretString);

/// The variables that could be read, and the first reason why some could not.
pub fn values(content: io::Result<&[u8]>) -> (Vec<Variable>, Option<Error>) {
    let content = match content {
        Ok(content) => text::without_bom(content),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return (Vec::new(), None),
        Err(error) => {
            return (
                Vec::new(),
                Some(Error::invalid("cannot be read").about(error)),
            );
        }
    };
    let mut values = Vec::new();
    let mut problem = None;
    // Line by line, so that an open quote spoils no other.
    for (number, line) in (1..).zip(content.split(|&byte| byte == b'\n')) {
        match dotenvy::from_read_iter(&*with_literal_dollars(line)).next() {
            Some(Ok((name, value))) => values.push((name, value.into())),
            Some(Err(error)) => drop(problem.get_or_insert_with(|| describe(&error, number))),
            None => {}
        }
    }
    (values, problem)
}

/// The parser would take `pa$word` for `pa` and a variable.
fn with_literal_dollars(line: &[u8]) -> Vec<u8> {
    let value = line
        .splitn(2, |&byte| byte == b'=')
        .nth(1)
        .unwrap_or_default();
    let is_verbatim = value.trim_ascii_start().starts_with(b"'");
    let mut is_escaped = false;
    let escape = |&byte: &u8| {
        let is_bare_dollar = byte == b'$' && !is_escaped && !is_verbatim;
        is_escaped = byte == b'\\' && !is_escaped;
        is_bare_dollar.then_some(b'\\').into_iter().chain([byte])
    };
    line.trim_ascii_end().iter().flat_map(escape).collect()
}

/// `content` with `name` set to `value`, in the place where it was, and with all else as it is.
pub fn with(content: &str, name: &str, value: &str) -> String {
    let escaped: String = value
        .chars()
        .flat_map(|c| {
            matches!(c, '\\' | '"' | '$')
                .then_some('\\')
                .into_iter()
                .chain([c])
        })
        .collect();
    with_line(content, name, Some(format!("{name}=\"{escaped}\"\n")))
}

pub fn without(content: &str, name: &str) -> String {
    with_line(content, name, None)
}

fn with_line(content: &str, name: &str, mut new_line: Option<String>) -> String {
    let mut rewritten = String::new();
    for line in content.trim_start_matches('\u{feff}').split_inclusive('\n') {
        let assigned = line
            .split_once('=')
            .map(|(assigned, _)| assigned.trim().trim_start_matches("export ").trim());
        if assigned == Some(name) {
            rewritten.extend(new_line.take())
        } else {
            rewritten += line
        }
    }
    let separator = if rewritten.is_empty() || rewritten.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    rewritten + separator + &new_line.unwrap_or_default()
}

/// The parser's own message quotes the line, which holds a credential.
fn describe(error: &dotenvy::Error, line: usize) -> Error {
    match error {
        dotenvy::Error::LineParse(..) => {
            Error::invalid(format!("line {line} is not of the form NAME=value"))
                .hint("Correct that line. Put a value with spaces, `#` or `'` in double quotes.")
        }
        _ => Error::invalid("not UTF-8 text").hint("Save it as UTF-8."),
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_value_reads_back_and_leaves_the_rest(value in "[a \\\\\"'$#{}=界]{1,12}") {
        let file = with("# mine\r\nexport A_TOKEN = old\nB_TOKEN=kept", "A_TOKEN", &value);
        let (read, _) = values(Ok(file.as_bytes()));
        assert_eq!(read.iter().map(|(_, value)| value.expose_secret()).collect::<Vec<_>>(), [&value, "kept"]);
    }
    }

    #[test]
    fn a_dollar_is_literal_and_an_open_quote_spoils_only_its_line() {
        let (read, problem) = values(Ok(b"A=pa$word\nB=it's\nC='$c'\r\nD=\"${d}\""));
        assert_eq!(
            Vec::from_iter(read.iter().map(|(_, value)| value.expose_secret())),
            ["pa$word", "$c", "${d}"]
        );
        assert!(problem.unwrap().to_string().contains("line 2"));
    }

    #[test]
    fn a_bad_line_is_named_but_not_quoted_and_the_rest_is_read() {
        let file = "\u{feff}A_TOKEN=one\r\n# note\r\nexport B_TOKEN='t w$o'\r\nhunter2 oops\r\nC_TOKEN = \"three\"";
        let (values, problem) = values(Ok(file.as_bytes()));
        assert_eq!(
            values
                .iter()
                .map(|(_, value)| value.expose_secret())
                .collect::<Vec<_>>(),
            ["one", "t w$o", "three"]
        );
        assert_eq!(
            problem.unwrap().to_string(),
            "line 4 is not of the form NAME=value"
        );
    }
}
