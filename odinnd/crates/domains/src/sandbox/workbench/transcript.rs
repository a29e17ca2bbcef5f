//! What a command prints, within a limit. A build says most at its start and at its end.

use std::collections::VecDeque;

pub struct Transcript {
    start: Vec<u8>,
    end: VecDeque<u8>,
    /// The most that each of those holds.
    half: usize,
    pub bytes: usize,
    /// The first bytes of a character whose rest is yet to come.
    unfinished: Vec<u8>,
}

impl Transcript {
    pub fn new(limit: usize) -> Self {
        Self {
            start: Vec::new(),
            end: VecDeque::new(),
            half: limit / 2,
            bytes: 0,
            unfinished: Vec::new(),
        }
    }

    /// Gives what to tell a listener, who hears no more than the limit either.
    pub fn add(&mut self, piece: &[u8]) -> String {
        let (early, late) = piece.split_at(piece.len().min(self.half - self.start.len()));
        self.start.extend(early);
        self.end.extend(late);
        self.end.drain(..self.end.len().saturating_sub(self.half));

        let was_within = self.bytes <= 2 * self.half;
        self.bytes += piece.len();
        match (was_within, self.bytes <= 2 * self.half) {
            (true, true) => self.whole_characters(piece),
            (true, false) => "\n[It prints on. The result has its end.]\n".into(),
            (false, _) => String::new(),
        }
    }

    pub fn omitted_bytes(&self) -> usize {
        self.bytes - self.start.len() - self.end.len()
    }

    pub fn into_text(self) -> String {
        let gap = match self.omitted_bytes() {
            0 => String::new(),
            bytes => {
                format!("\n[{bytes} bytes are left out here. To keep all, send it to a file.]\n")
            }
        };
        let whole: Vec<u8> = self
            .start
            .into_iter()
            .chain(gap.bytes())
            .chain(self.end)
            .collect();
        String::from_utf8_lossy(&whole).into()
    }

    fn whole_characters(&mut self, piece: &[u8]) -> String {
        self.unfinished.extend(piece);
        let held = self
            .unfinished
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = self
            .unfinished
            .drain(..self.unfinished.len() - held)
            .collect();
        String::from_utf8_lossy(&whole).into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn text_within_the_limit_is_whole_however_it_is_cut(text in "[aé€😀\n]{0,20}", size in 1..7_usize) {
            let mut transcript = Transcript::new(80);
            let told: String = text.as_bytes().chunks(size).map(|piece| transcript.add(piece)).collect();
            prop_assert_eq!(&told, &text);
            prop_assert_eq!(transcript.into_text(), text);
        }
    }

    #[test]
    fn past_the_limit_the_start_and_the_end_are_kept() {
        let mut transcript = Transcript::new(8);
        for piece in ["012", "3456789", "abcdef"] {
            transcript.add(piece.as_bytes());
        }
        assert_eq!(
            transcript.into_text(),
            "0123\n[8 bytes are left out here. To keep all, send it to a file.]\ncdef"
        );
    }
}
