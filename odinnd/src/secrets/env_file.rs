//! `<state>/.env`: one `NAME=value` a line.

use std::io;

use secrecy::SecretString;

use crate::error::Error;
use crate::text;

pub type Variable = (String, SecretString);

/// The variables that could be read, and the first reason why some could not.
pub fn values(content: io::Result<&[u8]>) -> (Vec<Variable>, Option<Error>) {
    let content = match content {
        Ok(content) => text::without_bom(content),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return (Vec::new(), None),
        Err(error) => return (Vec::new(), Some(Error::invalid("cannot be read").about(error))),
    };
    let (mut values, mut problem) = (Vec::new(), None);
    for entry in dotenvy::from_read_iter(content) {
        match entry {
            Ok((name, value)) => values.push((name, value.into())),
            Err(error) => drop(problem.get_or_insert_with(|| describe(&error, content))),
        }
    }
    (values, problem)
}

/// `content` with `name` set to `value`, in the place where it was, and with all else as it is.
pub fn with(content: &str, name: &str, value: &str) -> String {
    let escaped: String = value
        .chars()
        .flat_map(|c| matches!(c, '\\' | '"' | '$').then_some('\\').into_iter().chain([c]))
        .collect();
    let mut new_line = Some(format!("{name}=\"{escaped}\"\n"));
    let mut rewritten = String::new();
    for line in content.trim_start_matches('\u{feff}').split_inclusive('\n') {
        let assigned =
            line.split_once('=').map(|(assigned, _)| assigned.trim().trim_start_matches("export ").trim());
        if assigned == Some(name) { rewritten.extend(new_line.take()) } else { rewritten += line }
    }
    let separator = if rewritten.is_empty() || rewritten.ends_with('\n') { "" } else { "\n" };
    rewritten + separator + &new_line.unwrap_or_default()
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
    fn a_bad_line_is_named_but_not_quoted_and_the_rest_is_read() {
        let file =
            "\u{feff}A_TOKEN=one\r\n# note\r\nexport B_TOKEN='t w$o'\r\nhunter2 oops\r\nC_TOKEN = \"three\"";
        let (values, problem) = values(Ok(file.as_bytes()));
        assert_eq!(
            values.iter().map(|(_, value)| value.expose_secret()).collect::<Vec<_>>(),
            ["one", "t w$o", "three"]
        );
        assert_eq!(problem.unwrap().to_string(), "line 4 is not of the form NAME=value");
    }
}
