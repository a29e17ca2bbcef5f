//! The last lines that a server has printed on stderr. They may quote anything, so they are kept in
//! memory alone, and redacted on their way out.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStderr,
};

use super::lock;

const MAX_LINES: usize = 200;
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Log(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    kept: VecDeque<String>,
    /// How many of them are from the latest start.
    fresh: usize,
}

impl Log {
    pub fn lines(&self) -> Vec<String> {
        lock(&self.0).kept.iter().cloned().collect()
    }

    /// Up to `count`, from the latest start.
    pub fn last_words(&self, count: usize) -> String {
        let Lines { kept, fresh } = &*lock(&self.0);
        let start = kept.len().saturating_sub(count.min(*fresh));
        Vec::from_iter(kept.range(start..).map(String::as_str)).join("\n")
    }

    /// Reads until the server, and all that it has started, have closed it.
    pub(super) async fn follow(self: Arc<Self>, stderr: ChildStderr) {
        lock(&self.0).fresh = 0;
        let mut stderr = BufReader::new(stderr);
        let mut piece = Vec::new();
        let mut is_too_long = false;
        while let Ok(bytes @ 1..) = (&mut stderr)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut piece)
            .await
        {
            if bytes as u64 == MAX_LINE_BYTES && !piece.ends_with(b"\n") {
                is_too_long = true;
            } else if std::mem::take(&mut is_too_long) {
                // Half a credential would get past the redactor.
                self.add(format!("[A line of over {MAX_LINE_BYTES} bytes.]"));
            } else {
                self.add(String::from_utf8_lossy(piece.trim_ascii_end()).into());
            }
            piece.clear();
        }
    }

    fn add(&self, line: String) {
        let Lines { kept, fresh } = &mut *lock(&self.0);
        if kept.len() == MAX_LINES {
            kept.pop_front();
        }
        kept.push_back(line);
        *fresh += 1;
    }
}
