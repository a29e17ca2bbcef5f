//! The work that is sent. Each piece carries its id into its effect, so that effects can be counted.

use std::{fs, path::PathBuf, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    Client, graph,
    provider::{Step, say},
};

/// What is in each folder that is moved, and what a model writes.
pub const FILES: [&str; 3] = ["a", "b", "c"];

/// The last words of a prompt, before the id.
const ORDER: &str = "Write the files of ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    ReadJob,
    WriteJob,
    /// A write that the policy holds for approval.
    ApprovedJob,
    WriteRun,
    MoveJob,
    MoveRun,
    Graph,
    /// A turn in which the model writes files, with approval.
    Chat,
    /// The same in a draft, with one review.
    Draft,
    Reminder,
    McpCall,
    Mail,
    Command,
}

/// Those that every machine can serve.
const USUAL: [Kind; 11] = [
    Kind::ReadJob,
    Kind::WriteJob,
    Kind::ApprovedJob,
    Kind::WriteRun,
    Kind::MoveJob,
    Kind::MoveRun,
    Kind::Graph,
    Kind::Chat,
    Kind::Draft,
    Kind::Reminder,
    Kind::McpCall,
];

pub struct Sent {
    pub(super) id: String,
    pub(super) kind: Kind,
    pub(super) acknowledged: bool,
}

pub struct Load {
    pub(super) http: Client,
    pub(super) workspace: PathBuf,
    /// For messages and goals.
    pub(super) session: Value,
    pub(super) chat: Value,
    pub(super) has_mail: bool,
}

impl Kind {
    pub(super) fn is_job(self) -> bool {
        !matches!(self, Self::WriteRun | Self::MoveRun | Self::Reminder)
    }
}

impl Load {
    pub fn send_any(&self, random: &mut fastrand::Rng) -> Sent {
        let place = random.usize(..USUAL.len() + usize::from(self.has_mail));
        self.send(USUAL.get(place).copied().unwrap_or(Kind::Mail), random)
    }

    pub(super) fn send(&self, kind: Kind, random: &mut fastrand::Rng) -> Sent {
        let id = format!("w{}", random.u64(..));
        let route = match kind {
            Kind::Reminder => "POST /cron",
            _ if kind.is_job() => "POST /jobs",
            _ => "POST /run",
        };
        let reply = self
            .http
            .try_send(route, self.body(kind, &id, random).to_string());
        let acknowledged = reply.map(|reply| reply.ok()).is_ok();
        Sent {
            id,
            kind,
            acknowledged,
        }
    }

    fn body(&self, kind: Kind, id: &str, random: &mut fastrand::Rng) -> Value {
        let call = |tool, input| json!({"id": id, "tool": tool, "input": input});
        let prompt = format!("{ORDER}{id}");
        match kind {
            Kind::ReadJob => call("session.list", json!({})),
            Kind::WriteJob | Kind::WriteRun => call(
                "session.message",
                json!({"sessionId": self.session, "content": id}),
            ),
            Kind::ApprovedJob => call(
                "goal.create",
                json!({"sessionId": self.session, "title": id}),
            ),
            Kind::MoveJob | Kind::MoveRun => call("workspace.mutate", self.folder_to_move(id)),
            Kind::Graph => graph::job(id, &[("a", &[]), ("b", &["a"])]),
            Kind::Chat => {
                let mut turn = json!({"prompt": prompt, "sessionId": self.chat, "converse": true});
                if random.u8(..4) == 0 {
                    turn["attachment"] = "A line to be kept aside.\n".repeat(2000).into();
                }
                call("agent.run", turn)
            }
            Kind::Draft => call("agent.run", json!({"prompt": prompt, "draft": true})),
            Kind::Reminder => json!({"text": id, "in": format!("{}ms", random.u32(1..80))}),
            Kind::McpCall => call("mcp.notes.add", json!({"text": id})),
            Kind::Mail => call(
                "email.send",
                json!({"to": [format!("{id}@example.test")], "body": "Hello"}),
            ),
            Kind::Command => call("process.exec", json!({"command": "true"})),
        }
    }

    /// Makes the folder `id`, and gives the input that moves it.
    fn folder_to_move(&self, id: &str) -> Value {
        let folder = self.workspace.join(id);
        fs::create_dir(&folder).expect("make a folder");
        for name in FILES {
            fs::write(folder.join(name), name).expect("write a file");
        }
        json!({"operation": "move", "from": id, "to": format!("{id}-moved"), "apply": true})
    }
}

/// Answers what waits for the wanted tools, and says how many calls were waiting. `None` once the
/// daemon stops answering.
pub fn approve(http: &Client, is_wanted: fn(&Value) -> bool) -> Option<usize> {
    thread::sleep(Duration::from_millis(2));
    let waiting = http.try_send("GET /approvals", ()).ok()?.ok();
    let waiting = waiting.as_array()?;
    for approval in waiting
        .iter()
        .filter(|approval| is_wanted(&approval["tool"]))
    {
        let route = format!("POST /approvals/{}/approve", approval["id"].as_str()?);
        http.try_send(&route, "").ok()?.ok();
    }
    Some(waiting.len())
}

/// The model. It writes the files that it is asked for, and is then long in saying so.
pub fn answer(request: &Value) -> Step {
    let last = request["messages"].as_array().and_then(|all| all.last());
    let asked = last
        .filter(|last| last["role"] == "user")
        .map(Value::to_string);
    let Some((_, rest)) = asked.as_deref().and_then(|asked| asked.rsplit_once(ORDER)) else {
        return say(&"It is done. ".repeat(200));
    };
    let id = String::from_iter(rest.chars().take_while(char::is_ascii_alphanumeric));
    let write = |name| {
        let input = json!({"operation": "write", "path": format!("{id}-{name}"), "content": name});
        ("workspace.mutate".into(), input.to_string())
    };
    Step::Call(FILES.map(write).into())
}
