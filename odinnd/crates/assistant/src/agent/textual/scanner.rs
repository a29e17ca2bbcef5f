//! Reads an answer while it arrives, each byte once, and gives out what is certain to be prose.

use odinn_engine::runs::{AnswerFilter, Filtered};

use super::{
    Reading,
    calls::{self, Bare},
};

/// Each with the tag that ends it.
const THINKING_TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
];

pub struct Scanner {
    answer: String,
    /// How much of `answer` has been read.
    position: usize,
    mode: Mode,
    reading: Reading,
    /// How much of the prose was given out.
    shown: usize,
    has_taken_back: bool,
    has_tools: bool,
    /// In a code span or block, a tag is being talked about.
    is_in_code: bool,
}

#[derive(Clone, Copy)]
enum Mode {
    /// Nothing has been said yet.
    Start,
    Prose,
    /// Up to this tag.
    Thinking(&'static str),
    /// These two are read once the answer is whole.
    TaggedCall,
    MaybeBareCall,
}

impl Scanner {
    pub fn new(has_tools: bool) -> Self {
        Self {
            answer: String::new(),
            position: 0,
            mode: Mode::Start,
            reading: Reading::default(),
            shown: 0,
            has_taken_back: false,
            has_tools,
            is_in_code: false,
        }
    }

    pub fn finish(mut self) -> Reading {
        loop {
            while self.step(true) {}
            let rest = &self.answer[self.position..];
            match self.mode {
                Mode::TaggedCall => {
                    let Some((calls, after)) = calls::tagged(rest) else {
                        return Reading {
                            has_broken_call: true,
                            ..self.reading
                        };
                    };
                    self.position = self.answer.len() - after.len();
                    self.reading.calls.extend(calls);
                }
                Mode::MaybeBareCall => match calls::bare(rest) {
                    Bare::Calls(calls) => {
                        return Reading {
                            calls,
                            ..self.reading
                        };
                    }
                    Bare::Broken => {
                        return Reading {
                            has_broken_call: true,
                            ..self.reading
                        };
                    }
                    Bare::Prose => {}
                },
                Mode::Start | Mode::Prose | Mode::Thinking(_) => return self.reading,
            }
            self.mode = Mode::Prose;
        }
    }

    /// False once it can read no further.
    fn step(&mut self, is_whole: bool) -> bool {
        match self.mode {
            Mode::Start => self.read_start(is_whole),
            Mode::Prose => self.read_prose(is_whole),
            Mode::Thinking(end_tag) => self.skip_thinking(end_tag),
            Mode::TaggedCall | Mode::MaybeBareCall => false,
        }
    }

    fn read_start(&mut self, is_whole: bool) -> bool {
        let rest = self.answer[self.position..].trim_start();
        self.position = self.answer.len() - rest.len();
        self.mode = match calls::may_be_bare(rest) {
            _ if rest.is_empty() => return false,
            _ if !self.has_tools => Mode::Prose,
            None if !is_whole => return false,
            Some(true) => Mode::MaybeBareCall,
            Some(false) | None => Mode::Prose,
        };
        true
    }

    fn read_prose(&mut self, is_whole: bool) -> bool {
        let rest = &self.answer[self.position..];
        let Some(first) = rest.chars().next() else {
            return false;
        };
        if matches!(first, '<' | '[') && !self.is_in_code {
            let thinking_tags = THINKING_TAGS.iter().flat_map(|&(start, end)| [start, end]);
            for tag in thinking_tags.chain(calls::OPENING_TAGS) {
                if rest.starts_with(tag) {
                    self.obey(tag);
                    return true;
                }
                if !is_whole && tag.starts_with(rest) {
                    return false;
                }
            }
        }
        self.is_in_code ^= first == '`';
        self.reading.prose.push(first);
        self.position += first.len_utf8();
        true
    }

    fn obey(&mut self, tag: &str) {
        if calls::OPENING_TAGS.contains(&tag) {
            self.mode = Mode::TaggedCall;
            return;
        }
        self.position += tag.len();
        match THINKING_TAGS.iter().find(|(start, _)| *start == tag) {
            Some((_, end_tag)) => self.mode = Mode::Thinking(end_tag),
            // Some chat templates open the thinking themselves, so all before its end was thinking.
            None if self.reading.calls.is_empty() => {
                self.has_taken_back |= std::mem::take(&mut self.shown) > 0;
                self.reading.prose.clear();
                self.mode = Mode::Start;
            }
            None => {}
        }
    }

    fn skip_thinking(&mut self, end_tag: &str) -> bool {
        let Some(found) = self.answer[self.position..].find(end_tag) else {
            // The tag may have begun.
            let safe = self
                .answer
                .floor_char_boundary(self.answer.len().saturating_sub(end_tag.len()));
            self.position = self.position.max(safe);
            return false;
        };
        self.position += found + end_tag.len();
        self.mode = if self.reading == Reading::default() {
            Mode::Start
        } else {
            Mode::Prose
        };
        true
    }
}

impl AnswerFilter for Scanner {
    fn push(&mut self, piece: &str) -> Filtered {
        self.answer += piece;
        while self.step(false) {}
        let shown = std::mem::replace(&mut self.shown, self.reading.prose.len());
        Filtered {
            text: self.reading.prose[shown..].into(),
            takes_back: std::mem::take(&mut self.has_taken_back),
        }
    }
}
