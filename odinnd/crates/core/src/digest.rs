//! Plain digests, for content that is too long to guess. Short private text takes a
//! [`PrivateKey`](crate::secrets::PrivateKey) digest instead.

use std::io::{self, BufRead};

use sha2::{Digest, Sha256};

pub fn bytes(content: impl AsRef<[u8]>) -> [u8; 32] {
    Sha256::digest(content).into()
}

/// 64 hex digits.
pub fn bare(content: impl AsRef<[u8]>) -> String {
    hex::encode(bytes(content))
}

/// `sha256:` and 64 hex digits.
pub fn labelled(content: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", bare(content))
}

/// Whether `text` has the form that [`bare`] gives.
pub fn is_bare(text: &str) -> bool {
    text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// 56 bits, as a positive number for an index to hold.
pub fn short(content: impl AsRef<[u8]>) -> i64 {
    bytes(content)[..7]
        .iter()
        .fold(0, |short, &byte| short << 8 | i64::from(byte))
}

/// [`bare`], of more than should be held at once.
pub fn of_stream(stream: impl io::Read) -> io::Result<String> {
    let mut stream = io::BufReader::with_capacity(1 << 16, stream);
    let mut hasher = Sha256::new();
    while let piece @ [_, ..] = stream.fill_buf()? {
        hasher.update(piece);
        let length = piece.len();
        stream.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
