//! The daemon's side. Its calls block.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

use crate::{DIMENSIONS, Passage, child};

/// Dropping it ends the process.
pub struct Encoder(Child);

impl Encoder {
    /// `program` is an `odinnd`.
    pub fn start(program: &Path, folder: &Path) -> io::Result<Self> {
        Command::new(program)
            .arg(child::FLAG)
            .arg(folder)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    pub fn embed(&mut self, passages: &[Passage]) -> io::Result<Vec<[f32; DIMENSIONS]>> {
        let stdin = self.0.stdin.as_mut().expect("it is piped");
        let stdout = self.0.stdout.as_mut().expect("it is piped");
        stdin.write_all((serde_json::to_string(passages)? + "\n").as_bytes())?;

        let read_one = |_| {
            let mut bytes = [[0; size_of::<f32>()]; DIMENSIONS];
            stdout.read_exact(bytes.as_flattened_mut())?;
            Ok(bytes.map(f32::from_le_bytes))
        };
        passages.iter().map(read_one).collect()
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
