//! `<state>/.env`: one `NAME=value` a line.

use std::io;

use secrecy::SecretString;

use crate::error::Error;
use crate::text;

/// The values that could be read, and the first reason why some could not.
pub fn values(content: io::Result<&[u8]>) -> (Vec<SecretString>, Option<Error>) {
    let content = match content {
        Ok(content) => text::without_bom(content),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return (Vec::new(), None),
        Err(error) => return (Vec::new(), Some(Error::invalid("cannot be read").about(error))),
    };
    let (mut values, mut problem) = (Vec::new(), None);
    for entry in dotenvy::from_read_iter(content) {
        match entry {
            Ok((_, value)) => values.push(value.into()),
            Err(error) => drop(problem.get_or_insert_with(|| describe(&error, content))),
        }
    }
    (values, problem)
}

/// The parser's own message quotes the line, which holds a credential.
fn describe(error: &dotenvy::Error, content: &[u8]) -> Error {
    let dotenvy::Error::LineParse(fragment, _) = error else {
        return Error::invalid("not UTF-8 text").hint("Save it as UTF-8.");
    };
    let fragment = fragment.lines().next().unwrap_or_default().trim();
    let line = String::from_utf8_lossy(content).lines().position(|line| line.contains(fragment));
    Error::invalid(format!("line {} is not of the form NAME=value", line.unwrap_or(0) + 1))
        .hint("Correct that line. Put a value with spaces, `#` or `$` in single quotes.")
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_bad_line_is_named_but_not_quoted_and_the_rest_is_read() {
        let file =
            "\u{feff}A_TOKEN=one\r\n# note\r\nexport B_TOKEN='t w$o'\r\nhunter2 oops\r\nC_TOKEN = \"three\"";
        let (values, problem) = values(Ok(file.as_bytes()));
        assert_eq!(values.iter().map(|v| v.expose_secret()).collect::<Vec<_>>(), ["one", "t w$o", "three"]);
        assert_eq!(problem.unwrap().to_string(), "line 4 is not of the form NAME=value");
    }
}
