//! The files that go with a question.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_proto::MAX_ATTACHED_BYTES;
use serde::Serialize;

use crate::{
    failure::{Failure, Result},
    input,
};

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Attachments {
    files: Vec<AttachedFile>,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Serialize)]
struct AttachedFile {
    name: Option<String>,
    data: String,
}

impl Attachments {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn add_file(&mut self, path: &Path) -> Result {
        let content = input::read(path, MAX_ATTACHED_BYTES)?;
        self.add(Some(path.display().to_string()), &content)
    }

    /// Unless it is blank.
    pub fn add_stdin(&mut self) -> Result {
        let piped = input::read(Path::new("-"), MAX_ATTACHED_BYTES)?;
        let text = piped.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&piped);
        if text.trim_ascii().is_empty() {
            Ok(())
        } else {
            self.add(None, &piped)
        }
    }

    /// Each `@path` in `line` that names a file. Any other `@word` is just a word.
    pub fn mentioned_in(line: &str, folder: &Path) -> Result<Self> {
        let mut attachments = Self::default();
        for candidates in mentions(line) {
            let mut found = candidates
                .into_iter()
                .map(|written| (located(&written, folder), written));
            if let Some((path, written)) = found.find(|(path, _)| path.is_file()) {
                attachments.add(Some(written), &input::read(&path, MAX_ATTACHED_BYTES)?)?;
            }
        }
        Ok(attachments)
    }

    pub fn add(&mut self, name: Option<String>, content: &[u8]) -> Result {
        self.bytes += content.len();
        if self.bytes > MAX_ATTACHED_BYTES {
            return Err(Failure::new(
                format_args!(
                    "the files are larger than {} MiB together",
                    MAX_ATTACHED_BYTES >> 20
                ),
                "Attach fewer, or put them in the workspace and name them there.",
            ));
        }
        self.files.push(AttachedFile {
            name,
            data: STANDARD.encode(content),
        });
        Ok(())
    }
}

/// For each `@` that starts a word, the paths that it may stand for. One with spaces is quoted, or
/// has them escaped as a terminal does for a dropped file.
pub fn mentions(line: &str) -> Vec<Vec<String>> {
    let starts_word = |&(place, _): &(usize, &str)| !line[..place].ends_with(char::is_alphanumeric);
    let readings = |rest: &str| match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => Vec::from_iter(rest[1..].split(quote).next().map(Into::into)),
        _ => {
            let word = rest
                .replace("\\ ", "\0")
                .split(char::is_whitespace)
                .next()
                .unwrap_or_default()
                .replace('\0', " ");
            let without_punctuation = word
                .trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])
                .into();
            vec![word, without_punctuation]
        }
    };
    line.match_indices('@')
        .filter(starts_word)
        .map(|(place, _)| readings(&line[place + 1..]))
        .collect()
}

pub fn located(written: &str, folder: &Path) -> PathBuf {
    match written.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((below_home, home)) => home.join(below_home),
        None => folder.join(written),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_ends_where_a_person_means_it_to() {
        let line = r#"See @a.png, @"my notes.txt" and @b\ c.pdf? Ask me@example.com"#;
        let paths: Vec<_> = super::mentions(line)
            .into_iter()
            .filter_map(|mut all| all.pop())
            .collect();
        assert_eq!(paths, ["a.png", "my notes.txt", "b c.pdf"]);
    }
}
