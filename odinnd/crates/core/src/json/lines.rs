//! The limits of the gateway for JSON-RPC, whose library would parse any message whole.

use std::io;

use futures_util::stream;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::check_shape;

const INVALID_REQUEST: i32 = -32600;

#[derive(Deserialize)]
struct Envelope {
    id: Id,
    method: Option<IgnoredAny>,
}

#[derive(Deserialize, serde::Serialize)]
#[serde(untagged)]
enum Id {
    Number(i64),
    Text(String),
}

/// For a message that is too deep or has too many values: a short one that makes its request fail
/// with the cause.
pub fn refusal_of_rpc(message: &[u8]) -> Option<String> {
    let cause = check_shape(message).err()?.message;
    Some(match serde_json::from_slice(message) {
        // The reply to an unknown method quotes its name.
        Ok(Envelope {
            id,
            method: Some(_),
        }) => json!({"jsonrpc": "2.0", "id": id, "method": cause}).to_string(),
        Ok(Envelope { id, method: None }) => json!({
            "jsonrpc": "2.0",
            "id": id,
            "error": {"code": INVALID_REQUEST, "message": cause},
        })
        .to_string(),
        Err(_) => String::new(),
    })
}

/// `source`, a message a line, with refusals in place. A line of over `max_bytes` is left for the
/// reader to refuse.
pub fn checked_rpc_lines(
    source: impl AsyncRead + Send + Unpin + 'static,
    max_bytes: usize,
) -> impl AsyncRead + Send + Unpin {
    let lines = stream::try_unfold(
        (BufReader::new(source), false),
        move |(mut source, is_mid_line)| async move {
            let mut line = Vec::new();
            if (&mut source)
                .take(max_bytes as u64 + 1)
                .read_until(b'\n', &mut line)
                .await?
                == 0
            {
                return io::Result::Ok(None);
            }
            let is_ended = line.ends_with(b"\n");
            if let Some(refusal) = (is_ended && !is_mid_line)
                .then(|| refusal_of_rpc(&line))
                .flatten()
            {
                line = (refusal + "\n").into();
            }
            Ok(Some((io::Cursor::new(line), (source, !is_ended))))
        },
    );
    StreamReader::new(Box::pin(lines))
}
