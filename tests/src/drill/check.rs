//! What must hold once the daemon has come to rest.

use std::{collections::HashMap, fs, path::Path};

use serde_json::{Value, json};

use super::{
    Load, Rig, Tally,
    load::{FILES, Kind, Sent, approve},
};
use crate::{Client, wait_for};

/// How often the work of each id has had its effect.
type Effects = HashMap<String, usize>;

impl Rig<'_> {
    /// Panics unless all of `sent` is accounted for, and leaves the workspace empty.
    pub fn check(&self, load: &Load, sent: &[Sent], tally: &mut Tally) {
        self.come_to_rest();
        let effects = self.effects(&load.session);
        for sent in sent.iter().filter(|sent| sent.kind != Kind::Reminder) {
            self.check_work(sent, effects.get(&sent.id).copied().unwrap_or(0), tally);
        }
        tally.repeated += self.check_reminders(sent);
        tally.sent += sent.len();
        tally.acknowledged += sent.iter().filter(|sent| sent.acknowledged).count();
        let requests = self.provider.received();
        tally.summaries += requests
            .iter()
            .filter(|asked| asked.asks_for_summary())
            .count();
        self.provider.play([]);

        assert_eq!(self.home.tree(), [], "part of a change was left");
        let recovery = &self.http.get("/diagnostics").ok()["sandbox"]["recovery"];
        assert_eq!(recovery["quarantined"], false);
        let containers = self
            .needs
            .engine
            .map(|engine| engine.containers_of(&self.home));
        assert_eq!(containers.unwrap_or(0), 0, "containers were left");
    }

    /// Approves all that waits, and applies the drafts whose turn or review was cut short.
    fn come_to_rest(&self) {
        let http = &self.http;
        wait_for("all work to end", || {
            let waiting = approve(http, |_| true).expect("the daemon answers");
            let is_at_rest = waiting == 0
                && http.get("/tasks?status=active&includeSystem=true").ok()["tasks"] == json!([])
                && http.get("/cron").ok()["jobs"] == json!([])
                && http.get("/notify").ok()["targets"][0]["waiting"] == 0;
            is_at_rest.then_some(())
        });
        for draft in items(&http.get("/drafts").ok()["drafts"]) {
            http.post(&format!("/drafts/{}/apply", text(&draft["id"])), json!({}));
        }
        assert_eq!(http.get("/drafts").ok()["drafts"], json!([]));
    }

    fn effects(&self, session: &Value) -> Effects {
        let mut ids = stored_texts(&self.http, session, ["session.read", "messages", "content"]);
        ids.extend(stored_texts(
            &self.http,
            session,
            ["goal.list", "goals", "title"],
        ));
        let calls = self.mcp.calls();
        ids.extend(
            calls
                .iter()
                .filter_map(|call| call["arguments"]["text"].as_str().map(Into::into)),
        );
        let mails = self.mail.iter().flat_map(|(_, smtp)| smtp.received());
        ids.extend(mails.filter_map(|mail| Some(mail.split_once('@')?.0.into())));
        let mut effects = Effects::new();
        for id in ids {
            *effects.entry(id).or_default() += 1;
        }
        effects
    }

    fn check_work(&self, sent: &Sent, effects: usize, tally: &mut Tally) {
        let Sent {
            id,
            kind,
            acknowledged,
        } = sent;
        let list = if kind.is_job() { "jobs" } else { "runs" };
        let found = self.http.get(&format!("/{list}/{id}"));
        assert!(
            found.status == 200 || !acknowledged,
            "{kind:?} {id} was acknowledged and is lost"
        );
        let work = if found.status == 200 {
            found.ok()
        } else {
            Value::Null
        };
        let status = work["status"].as_str();
        let is_done = status == Some("completed");
        let is_cut_short = match kind {
            Kind::ReadJob | Kind::WriteJob | Kind::WriteRun => false,
            // Its input is not stored, so a restart ends it wherever it stood.
            Kind::Mail => matches!(status, Some("needs-review" | "failed")),
            _ => status == Some("needs-review"),
        };
        assert!(
            status.is_none() || is_done || is_cut_short,
            "{kind:?}: {work}"
        );

        let workspace = &self.home.workspace;
        let (surely, perhaps) = (usize::from(is_done), usize::from(is_done || is_cut_short));
        let holds = match kind {
            Kind::WriteJob | Kind::ApprovedJob | Kind::WriteRun => effects == surely,
            Kind::McpCall | Kind::Mail => (surely..=perhaps).contains(&effects),
            // A chat goes on to its end even if a kill has cut one of its writes short.
            Kind::Chat => {
                let calls = writes_of(&self.http, id);
                let completed = calls.iter().filter(|status| *status == "completed");
                take_files(workspace, &format!("{id}-")) == completed.count()
                    && (!is_done || calls.len() == FILES.len())
            }
            Kind::Draft => {
                let written = take_files(workspace, &format!("{id}-"));
                (surely * FILES.len()..=perhaps * FILES.len()).contains(&written)
            }
            Kind::MoveJob | Kind::MoveRun => {
                let folder = workspace.join(if is_done {
                    format!("{id}-moved")
                } else {
                    id.clone()
                });
                take_files(&folder, "") == FILES.len() && fs::remove_dir(folder).is_ok()
            }
            Kind::Graph => graph_fits(&self.http, id, status),
            Kind::ReadJob | Kind::Reminder | Kind::Command => true,
        };
        assert!(
            holds,
            "the effects of {kind:?} do not fit {}",
            self.http.get(&format!("/tasks/{id}")).text
        );
        tally.retried += usize::from(*kind == Kind::ReadJob && work["attempts"] == 2);
        tally.for_review += usize::from(is_cut_short);
    }

    /// Each is one entry of the inbox and one notice, which has reached the target. Gives how many
    /// notices have come twice.
    fn check_reminders(&self, sent: &[Sent]) -> usize {
        let inbox = self.http.get("/inbox").ok();
        self.http.post("/inbox/read", json!({}));
        let mut posts = Vec::from_iter(self.webhook.drain().iter().map(|post| post.json()));
        let posted = posts.len();
        // Only the notice that was under way at the kill may come again, and so comes next.
        posts.dedup_by(|post, earlier| post["seq"] == earlier["seq"]);
        let repeated = posted - posts.len();
        assert!(repeated <= 1, "one kill repeated several: {posts:?}");

        for Sent {
            id, acknowledged, ..
        } in sent.iter().filter(|sent| sent.kind == Kind::Reminder)
        {
            let count = |all: &[Value], field| {
                // A late one has a remark below its text.
                let first_lines = all
                    .iter()
                    .filter_map(|one| text(&one[field]).lines().next());
                first_lines.filter(|line| line.ends_with(id)).count()
            };
            let notices = count(&posts, "text");
            assert!(
                (usize::from(*acknowledged)..=1).contains(&notices),
                "the reminder {id} came {notices} times: {posts:?}"
            );
            assert_eq!(count(items(&inbox["answers"]), "content"), notices, "{id}");
        }
        repeated
    }
}

/// Removes those of [`FILES`] that are there with this prefix, each of which must be whole.
fn take_files(folder: &Path, prefix: &str) -> usize {
    let take = |name: &&str| {
        let path = folder.join(format!("{prefix}{name}"));
        let content = fs::read_to_string(&path);
        content.inspect(|content| assert_eq!(content, name)).is_ok()
            && fs::remove_file(path).is_ok()
    };
    FILES.into_iter().filter(take).count()
}

/// The status of each call by which a run has changed a file.
fn writes_of(http: &Client, id: &str) -> Vec<Value> {
    let task: Value = serde_json::from_str(&http.get(&format!("/tasks/{id}")).text).expect("JSON");
    let children = items(&task["children"]).iter();
    let writes = children.filter(|child| child["tool"] == "workspace.mutate");
    writes.map(|write| write["status"].clone()).collect()
}

/// A graph exists exactly if its job does, has ended with it, and ran no node twice.
fn graph_fits(http: &Client, id: &str, job_status: Option<&str>) -> bool {
    let graph = &http.get(&format!("/agent-graphs?parentRunId={id}")).ok()["graphs"][0];
    let nodes = items(&graph["nodes"]);
    let has_ended_alike = match (job_status, graph["status"].as_str()) {
        (None, None) => return true,
        (Some("completed"), Some("completed")) => {
            nodes.iter().all(|node| node["status"] == "completed")
        }
        (Some("needs-review"), Some("needs-review" | "cancelled")) => true,
        _ => false,
    };
    let begun = nodes
        .iter()
        .filter(|node| node["executionRunId"].is_string());
    let children = items(&http.get(&format!("/tasks/{id}")).ok()["children"]).len();
    has_ended_alike
        && children <= begun.count()
        && nodes.iter().all(|node| node["settledAt"].is_string())
}

fn stored_texts(http: &Client, session: &Value, [tool, list, field]: [&str; 3]) -> Vec<String> {
    let mut texts = Vec::new();
    let mut input = json!({"sessionId": session, "limit": 200});
    loop {
        let mut page = http.output(tool, input.clone());
        texts.extend(
            items(&page[list])
                .iter()
                .map(|item| text(&item[field]).into()),
        );
        if page["hasMore"] == false {
            return texts;
        }
        input["cursor"] = page["nextCursor"].take();
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a text")
}
