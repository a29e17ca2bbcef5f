//! The data of server-sent events.
//!
//! Of the crates for this, one takes quadratic time over a long line, and one fails on a line that
//! the standard says to pass over.

use odinn_core::text;

#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: Option<String>,
    /// A line feed that comes next ends no second line.
    follows_return: bool,
}

impl Events {
    /// The data of each event that `piece` completes.
    pub fn push(&mut self, piece: &[u8]) -> Vec<String> {
        let mut complete = Vec::new();
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', piece) {
            let is_second_half = self.follows_return && end == start && piece[end] == b'\n';
            self.line.extend(&piece[start..end]);
            start = end + 1;
            self.follows_return = piece[end] == b'\r';
            if !is_second_half {
                complete.extend(self.end_line());
            }
        }
        self.follows_return &= start == piece.len();
        self.line.extend(&piece[start..]);
        complete
    }

    fn end_line(&mut self) -> Option<String> {
        if self.line.is_empty() {
            return self.data.take();
        }
        if let Some(value) = text::without_bom(&self.line).strip_prefix(b"data:") {
            let value = String::from_utf8_lossy(value.strip_prefix(b" ").unwrap_or(value));
            match &mut self.data {
                Some(data) => data.extend(["\n", &value]),
                None => self.data = Some(value.into()),
            }
        }
        self.line.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn events_are_the_same_however_they_are_cut(
            events in prop::collection::vec("[a:界]{1,3}(\n[b ]{1,2})?", 0..4),
            line_end in "\n|\r\n|\r",
            step in 1..9_usize,
        ) {
            let write = |data: &String| format!(": ping\nnoise\nevent: e\ndata: {}\n\n", data.replace('\n', "\ndata: "));
            let stream = events.iter().map(write).collect::<String>().replace('\n', &line_end);
            let mut parser = Events::default();
            let read: Vec<_> = stream.as_bytes().chunks(step).flat_map(|piece| parser.push(piece)).collect();
            prop_assert_eq!(read, events);
        }
    }
}
