//! A daemon with every feature set up, and the servers that it works with.

use serde_json::{Value, json};

use super::load::{self, Load};
use crate::{
    Client, Engine, Home, McpServer, Webhook,
    post::{Dovecot, Smtp},
    provider::{Provider, say},
    wait_for,
};

/// The parts of the load that not every machine can serve.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    /// For commands.
    pub engine: Option<&'a Engine>,
    /// Dovecot and aiosmtpd are installed, and this is root.
    pub has_mail: bool,
}

pub struct Rig<'a> {
    pub home: Home,
    pub http: Client,
    pub(super) needs: Needs<'a>,
    pub(super) provider: Provider,
    pub(super) webhook: Webhook,
    pub(super) mcp: McpServer,
    pub(super) mail: Option<(Dovecot, Smtp)>,
    /// The session of all chats, which so outgrows its model again and again.
    chat: Value,
}

impl<'a> Rig<'a> {
    pub fn new(mut home: Home, needs: Needs<'a>) -> Self {
        let http = home.start();
        let rule =
            json!([{"id": "ask", "type": "tool.requires-approval", "values": ["goal.create"]}]);
        home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
        home.json(&["config", "set", "runtime.enableAgentGraphs", "true"]);
        home.json(&[
            "config",
            "set",
            "spending.unattendedDailyTokens",
            "1000000000",
        ]);

        let provider = Provider::start();
        provider.add_to(&home, "local", &["--context-tokens", "16000"]);
        provider.answer_by(load::answer);
        provider.summarise_with(say("Some files were written."));

        let webhook = Webhook::start();
        let url = webhook.url("json");
        http.post(
            "/notify",
            json!({"name": "hook", "type": "webhook", "url": url, "kinds": ["reminder"]}),
        );
        let mcp = McpServer::add(&home, "notes", &json!({"tools": [{"name": "add"}]}));
        let mail = needs.has_mail.then(|| {
            let (dovecot, smtp) = (Dovecot::start(), Smtp::start());
            dovecot.add_to(&home, &["--smtp", &format!("127.0.0.1:{}", smtp.port)]);
            home.json(&["config", "capability", "grant", "email.send"]);
            (dovecot, smtp)
        });
        if let Some(engine) = needs.engine {
            home.set_up_sandbox(&engine.socket);
        }
        let chat = new_session(&http);
        Self {
            home,
            http,
            needs,
            provider,
            webhook,
            mcp,
            mail,
            chat,
        }
    }

    /// What is sent through one is checked together.
    pub fn load(&self) -> Load {
        Load {
            http: self.http.clone(),
            workspace: self.home.workspace.clone(),
            session: new_session(&self.http),
            chat: self.chat.clone(),
            has_mail: self.mail.is_some(),
        }
    }

    /// Deletes the chat, with all that was kept aside for it.
    pub fn begin_new_chat(&mut self) {
        let old = std::mem::replace(&mut self.chat, new_session(&self.http));
        self.http
            .output("session.delete", json!({"sessionId": old}));
    }

    /// After a kill, which no process of the daemon's may outlive.
    pub(super) fn start_again(&mut self) {
        wait_for("the daemon's processes to end", || {
            let mut search = self.home.command("pgrep");
            let found = search.arg("-f").arg(&self.home.root).output();
            found.expect("pgrep runs").stdout.is_empty().then_some(())
        });
        self.http = self.home.start();
    }

    pub fn assert_audit_is_valid(&self) {
        assert_eq!(self.http.get("/audit/verify").ok()["failures"], json!([]));
    }
}

fn new_session(http: &Client) -> Value {
    http.post("/sessions", json!({}))["id"].take()
}
