//! JSON-RPC on stdio, a message to a line.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    io::{self, BufRead, Read},
};

use odinn_proto::MAX_REQUEST_BYTES;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::{
    failure::{Failure, Result},
    output,
};

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Value>,
    /// An answer has none.
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    result: Value,
}

pub struct Fault {
    code: i32,
    message: String,
}

impl Fault {
    pub fn unreadable(cause: impl ToString) -> Self {
        Self {
            code: -32700,
            message: cause.to_string(),
        }
    }

    pub fn no_method(method: &str) -> Self {
        Self {
            code: -32601,
            message: format!("Odinn has no method {method}"),
        }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self {
            code: -32602,
            message: cause.to_string(),
        }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let message = match failure {
            Failure::Error { cause, next_action } => {
                format!("{cause}. {}", next_action.unwrap_or_default())
            }
            _ => "Odinn has stopped.".into(),
        };
        Self {
            code: -32603,
            message,
        }
    }
}

/// The editor.
#[derive(Default)]
pub struct Peer {
    last_id: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
}

/// It ends with stdin.
pub fn messages() -> mpsc::Receiver<std::result::Result<Message, Fault>> {
    let (sender, messages) = mpsc::channel(1);
    std::thread::spawn(move || -> io::Result<()> {
        let mut stdin = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let count = (&mut stdin)
                .take(MAX_REQUEST_BYTES as u64)
                .read_until(b'\n', &mut line)?;
            let message = match count {
                0 => return Ok(()),
                MAX_REQUEST_BYTES if !line.ends_with(b"\n") => {
                    stdin.skip_until(b'\n')?;
                    let limit = MAX_REQUEST_BYTES >> 20;
                    Err(Fault::unreadable(format!("a message is over {limit} MiB")))
                }
                _ if line.trim_ascii().is_empty() => continue,
                _ => serde_json::from_slice(&line).map_err(Fault::unreadable),
            };
            sender
                .blocking_send(message)
                .map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    });
    messages
}

impl Peer {
    pub fn reply(&self, id: &Value, outcome: std::result::Result<Value, Fault>) -> Result {
        output::line(match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(Fault { code, message }) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            }
        })
    }

    pub fn notify(&self, method: &str, params: Value) -> Result {
        output::line(json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    /// Null if the answer is an error.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value> {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let (sender, answer) = oneshot::channel();
        self.awaited.borrow_mut().insert(id, sender);
        output::line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        Ok(answer.await.unwrap_or_default())
    }

    pub fn take_answer(&self, Message { id, result, .. }: Message) {
        let id = id.and_then(|id| id.as_u64());
        if let Some(asker) = id.and_then(|id| self.awaited.borrow_mut().remove(&id)) {
            asker.send(result).ok();
        }
    }
}
