//! What a person types while the model works.

use std::{collections::VecDeque, io};

use console::style;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use crate::{
    attachments,
    failure::{Result, printable},
};

const ESCAPE: u8 = 0x1b;
const BACKSPACES: [u8; 2] = [0x08, 0x7f];
const CONTROL_U: u8 = 0x15;

/// Whatever the model has not had by the end of its turn is the start of the next.
#[derive(Default)]
pub struct TypedAhead {
    /// Entered, and not yet heard.
    pub messages: VecDeque<String>,
    line: Vec<u8>,
}

impl TypedAhead {
    /// Gives the message that `keys` have finished, unless it is a command or attaches a file, which
    /// takes a turn of its own. Keys that come together were pasted, so only a line break at their
    /// end finishes one.
    pub fn press(&mut self, keys: &[u8]) -> Option<String> {
        for key in without_escape_codes(keys) {
            match key {
                CONTROL_U => self.line.clear(),
                _ if BACKSPACES.contains(&key) => {
                    let mut line = self.take_line();
                    line.pop();
                    self.line = line.into();
                }
                _ if key.is_ascii_control() && !key.is_ascii_whitespace() => {}
                _ => self.line.push(key),
            }
        }
        if !self.line.ends_with(b"\n") {
            return None;
        }
        let message = Some(self.take_line().trim().to_owned()).filter(|it| !it.is_empty())?;
        self.messages.push_back(message.clone());
        Some(message).filter(|message| {
            !message.starts_with('/') && attachments::mentions(message).is_empty()
        })
    }

    pub fn is_mid_line(&self) -> bool {
        !self.line.is_empty()
    }

    pub fn take_line(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.line)).into()
    }

    pub fn mark_heard(&mut self, message: &str) {
        let place = self.messages.iter().position(|waiting| waiting == message);
        place.and_then(|place| self.messages.remove(place));
    }

    /// After a turn that has gone wrong, nothing is sent until it is entered again.
    pub fn hold_back(&mut self) {
        let mut lines = Vec::from_iter(self.messages.drain(..));
        lines.push(self.take_line());
        self.line = lines.join("\n").trim().into();
    }

    pub fn preview(&self) -> Vec<String> {
        let waiting = |message: &String| style(format!("> {} (waits)", printable(message))).dim();
        let mut rows = Vec::from_iter(self.messages.iter().map(|it| waiting(it).to_string()));
        if !self.line.is_empty() {
            rows.push(format!(
                "> {}",
                printable(&String::from_utf8_lossy(&self.line))
            ));
        }
        rows
    }
}

/// An arrow key is one, and so is a colour in pasted output.
fn without_escape_codes(keys: &[u8]) -> impl Iterator<Item = u8> {
    let mut keys = keys.iter().copied();
    std::iter::from_fn(move || {
        loop {
            match keys.next()? {
                ESCAPE if matches!(keys.next()?, b'[' | b'O') => {
                    keys.find(|key| (b'@'..=b'~').contains(key))?;
                }
                ESCAPE => {}
                key => return Some(key),
            }
        }
    })
}

/// While this lasts, the terminal hands each key over at once, and shows none. Ctrl-C still signals.
pub struct SingleKeys(Termios);

impl SingleKeys {
    pub fn begin() -> Result<Self> {
        let before = termios::tcgetattr(io::stdin()).map_err(io::Error::from)?;
        let mut modes = before.clone();
        modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes).map_err(io::Error::from)?;
        Ok(Self(before))
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_colours_and_arrow_keys_are_dropped_and_no_text_with_them() {
        let message = TypedAhead::default().press(b"\x1b[1;31merror\x1b[0m: gone\x1bOA\n");
        assert_eq!(message.unwrap(), "error: gone");
    }

    #[test]
    fn a_message_that_attaches_a_file_waits_for_a_turn_of_its_own() {
        let mut typed = TypedAhead::default();
        assert_eq!(typed.press(b"See @Cargo.toml\n"), None);
        assert_eq!(typed.messages, ["See @Cargo.toml"]);
    }
}
