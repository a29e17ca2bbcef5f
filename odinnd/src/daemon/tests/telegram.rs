//! Telegram, against a stand-in that holds a bot to its rules: offsets, one poller, the rate and
//! the length.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use odinn_core::{
    json,
    net::mock::{self, Answer, Asked, Internet},
};
use odinn_tests::{
    provider::{Provider, Step, call, say},
    samples,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::{Daemon, outside::connected};
use crate::{
    admin::{
        reports::ChannelList,
        settings::{self, Editor},
    },
    doors::channels,
};

const TOKEN: &str = "42:planted-bot-token";
const OWNER: i64 = 7;
const GROUP: i64 = -100;

#[derive(Default)]
struct Telegram {
    unconfirmed: Vec<Value>,
    last_id: i64,
    /// As if each confirmation had been lost.
    forgets_offsets: bool,
    /// Statuses for the next calls of a method.
    refusals: VecDeque<(&'static str, u16)>,
    /// Chats that take no message, each with the status and the parameters of the refusal.
    closed_chats: Vec<(i64, u16, Value)>,
    sent: Vec<Value>,
    acknowledged: Vec<Value>,
    /// The ids of the messages whose buttons were taken away.
    closed: Vec<Value>,
}

impl Telegram {
    fn answer(&mut self, asked: &Asked) -> Answer {
        let refuse = |status: u16| {
            mock::json(
                status,
                json!({"ok": false, "error_code": status, "parameters": {"retry_after": 1}}),
            )
        };
        if asked.url.path() == format!("/file/bot{TOKEN}/photos/large") {
            return mock::answer(200, &[], samples::picture(samples::ImageFormat::Jpeg, 8, 4));
        }
        let Some(method) = asked.url.path().strip_prefix(&format!("/bot{TOKEN}/")) else {
            return refuse(401);
        };
        if let Some((_, status)) = self
            .refusals
            .pop_front_if(|(refused, _)| *refused == method)
        {
            return refuse(status);
        }
        let body: Value = serde_json::from_slice(&asked.body).unwrap();
        if let Some((_, status, parameters)) = self
            .closed_chats
            .iter()
            .find(|(chat, ..)| body["chat_id"] == *chat)
        {
            return mock::json(
                *status,
                json!({"ok": false, "error_code": status, "parameters": parameters}),
            );
        }
        let units = body["text"]
            .as_str()
            .map_or(0, |text| text.encode_utf16().count());
        let result = match method {
            "getMe" => {
                json!({
                    "id": 42,
                    "is_bot": true,
                    "username": "OdinnBot",
                    "can_read_all_group_messages": false,
                })
            }
            "getUpdates"
                if body["timeout"]
                    .as_u64()
                    .is_some_and(|seconds| seconds <= 50) =>
            {
                let confirmed = body["offset"]
                    .as_i64()
                    .filter(|_| !self.forgets_offsets)
                    .unwrap_or(0);
                self.unconfirmed
                    .retain(|update| update["update_id"].as_i64() >= Some(confirmed));
                json!(self.unconfirmed)
            }
            "sendMessage" if (1..=4096).contains(&units) && body.get("parse_mode").is_none() => {
                self.sent.push(body);
                json!({"message_id": self.sent.len()})
            }
            "editMessageReplyMarkup" if body["chat_id"].is_i64() && body["message_id"].is_i64() => {
                self.closed.push(body["message_id"].clone());
                json!({"message_id": body["message_id"]})
            }
            "getFile" if body["file_id"] == "large" => {
                json!({"file_id": "large", "file_path": "photos/large"})
            }
            "answerCallbackQuery" => {
                self.acknowledged.push(body["text"].clone());
                true.into()
            }
            _ => return refuse(400),
        };
        mock::json(200, json!({"ok": true, "result": result}))
    }
}

struct Scene {
    daemon: Daemon,
    supervisor: JoinHandle<()>,
    telegram: Arc<Mutex<Telegram>>,
    model: Provider,
    workspace: TempDir,
}

impl Scene {
    async fn new() -> Self {
        let internet = Internet::start().await;
        let model = Provider::start();
        let workspace = TempDir::new().unwrap();
        let telegram = Arc::new(Mutex::new(Telegram::default()));
        let served = telegram.clone();
        internet.serve(move |asked| served.lock().unwrap().answer(asked));
        let channel = json!({
            "type": "telegram",
            "enabled": true,
            "tokenEnv": "BOT_TOKEN",
            "allowlist": ["telegram:7", "telegram:-100"],
        });
        let config = json!({
            "providers": {"local": {"baseUrl": model.url, "models": ["m"]}}, "workspaceRoot": workspace.path(), "channels": {"tg": channel},
        });
        let daemon = connected(&internet, config).await;
        std::fs::write(daemon.services.state.env(), format!("BOT_TOKEN={TOKEN}")).unwrap();
        Self {
            supervisor: tokio::spawn(channels::supervise(daemon.services.clone())),
            daemon,
            telegram,
            model,
            workspace,
        }
    }

    async fn restart(self) -> Self {
        self.daemon.services.stop.cancel();
        self.supervisor.await.unwrap();
        let daemon = self.daemon.restart(true).await;
        Self {
            supervisor: tokio::spawn(channels::supervise(daemon.services.clone())),
            daemon,
            ..self
        }
    }

    fn update(&self, kind: &str, mut content: Value) {
        let mut telegram = self.telegram.lock().unwrap();
        telegram.last_id += 1;
        content["message_id"] = telegram.last_id.into();
        let update = json!({"update_id": telegram.last_id, kind: content});
        telegram.unconfirmed.push(update);
    }

    fn write(&self, from: i64, chat: i64, text: &str) {
        let chat = json!({"id": chat, "type": if chat < 0 { "supergroup" } else { "private" }});
        self.update(
            "message",
            json!({"from": {"id": from}, "chat": chat, "text": text}),
        );
    }

    async fn until<T>(&self, found: impl Fn(&Telegram, Value) -> Option<T>) -> T {
        for _ in 0..10_000 {
            let report =
                json::to_value(&ChannelList::of(&self.daemon.services))["channels"][0].take();
            if let Some(found) = found(&self.telegram.lock().unwrap(), report) {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
        let sent = self.telegram.lock().unwrap().sent.clone();
        panic!(
            "gave up after {:?}",
            Vec::from_iter(
                texts(&sent)
                    .iter()
                    .map(|text| String::from_iter(text.chars().take(200)))
            )
        );
    }

    async fn set_allowlist(&self, allowlist: &str) {
        let editor = Editor {
            actor: "test",
            impact_confirmed: true,
        };
        settings::set(
            &self.daemon.services,
            editor,
            "channels.tg.allowlist".into(),
            allowlist,
        )
        .await
        .unwrap();
    }

    /// Runs a new schedule that delivers to `chat`.
    async fn deliver(&self, id: &str, chat: i64, input: Value) {
        let fields = json!({
            "id": id,
            "schedule": "@yearly",
            "input": input,
            "deliverTo": format!("tg:{chat}"),
        });
        let cron = &self.daemon.services.cron;
        cron.create("test", json::decode_field("", &fields).unwrap(), None)
            .await
            .unwrap();
        cron.run_now(id.into()).await.ok();
    }

    async fn wait_for_none(&self, rows: &'static str) {
        while sqlx::query(rows)
            .fetch_optional(&self.daemon.services.executor.readers)
            .await
            .unwrap()
            .is_some()
        {
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }

    async fn sent(&self, count: usize) -> Vec<Value> {
        self.until(|telegram, _| (telegram.sent.len() >= count).then(|| telegram.sent.clone()))
            .await
    }
}

fn texts(sent: &[Value]) -> Vec<&str> {
    sent.iter()
        .map(|message| message["text"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn allowed_messages_are_answered_once_in_order_and_whole_across_restarts() {
    let scene = Scene::new().await;
    let long = "😀".repeat(3000);
    scene
        .model
        .play([say(&long), say("Second"), say("Third"), say("In the group")]);
    scene.telegram.lock().unwrap().forgets_offsets = true;
    scene
        .telegram
        .lock()
        .unwrap()
        .refusals
        .push_back(("sendMessage", 429));
    scene.write(8, 8, "A stranger");
    scene.write(8, GROUP, "Not for @OdinnBotter");
    scene.write(OWNER, OWNER, "One");
    scene.write(OWNER, OWNER, "Two");
    scene
        .until(|telegram, _| telegram.refusals.is_empty().then_some(()))
        .await;
    scene.daemon.reaches("channel:tg:42:7:4", "completed").await;

    let scene = scene.restart().await;
    scene.write(OWNER, OWNER, "Three");
    let sent = scene.sent(4).await;
    assert_eq!(texts(&sent)[..2].concat(), long);
    assert_eq!(texts(&sent)[2..], ["Second", "Third"][..]);
    assert!(scene.model.last().to_string().contains("Second"));

    scene.telegram.lock().unwrap().forgets_offsets = false;
    scene.write(8, GROUP, "Hello @odinnbot");
    assert_eq!(scene.sent(5).await[4]["chat_id"], GROUP);
    assert!(!scene.model.last().to_string().contains("Second"));
    scene
        .until(|telegram, _| telegram.unconfirmed.is_empty().then_some(()))
        .await;
    assert_eq!(scene.model.received().len(), 4);
    scene
        .daemon
        .assert_stores_none_of(&[TOKEN, "A stranger"])
        .await;
}

#[tokio::test]
async fn buttons_go_when_the_answer_comes_elsewhere_and_a_reply_can_deny_with_a_reason() {
    let scene = Scene::new().await;
    let write = |path| {
        (
            "workspace.mutate".into(),
            json!({"operation": "write", "path": path, "content": ""}).to_string(),
        )
    };
    scene
        .model
        .play([Step::Call(vec![write("a"), write("b")]), say("Half")]);
    scene.write(OWNER, OWNER, "Write");
    assert!(texts(&scene.sent(2).await)[1].contains("Call 2 of 2."));

    let services = &scene.daemon.services;
    let first = services
        .executor
        .pending_approvals()
        .await
        .unwrap()
        .remove(0);
    services.jobs.approve(first.id, "test").await.unwrap();
    scene
        .until(|telegram, _| (telegram.closed == [1]).then_some(()))
        .await;
    let reply = json!({
        "from": {"id": OWNER},
        "chat": {"id": OWNER, "type": "private"},
        "text": "/deny one is enough",
        "reply_to_message": {"message_id": 2},
    });
    scene.update("message", reply);
    assert_eq!(texts(&scene.sent(3).await)[2], "Half");
    assert!(
        scene.model.results()[1]
            .to_string()
            .contains("one is enough")
    );
    scene
        .until(|telegram, _| (telegram.closed == [1, 2]).then_some(()))
        .await;
}

#[tokio::test]
async fn only_an_allowlisted_user_can_press_approve() {
    let scene = Scene::new().await;
    scene.model.play([
        call(
            "workspace.mutate",
            json!({"operation": "write", "path": "a", "content": "new"}),
        ),
        say("Written"),
    ]);
    scene.write(8, GROUP, "@OdinnBot write");
    let asking = scene.sent(1).await.remove(0);
    assert!(asking["text"].as_str().unwrap().contains("+new"));
    let approve = &asking["reply_markup"]["inline_keyboard"][0][0]["callback_data"];
    for (presses, (from, told)) in [
        (8, "Only a user"),
        (OWNER, "Approved"),
        (OWNER, "has been answered"),
    ]
    .into_iter()
    .enumerate()
    {
        assert!(presses > 1 || !scene.workspace.path().join("a").exists());
        scene.update(
            "callback_query",
            json!({"id": "q", "from": {"id": from}, "data": approve}),
        );
        let answer = scene
            .until(|telegram, _| telegram.acknowledged.get(presses).cloned())
            .await;
        assert!(answer.to_string().contains(told), "{answer}");
    }
    assert_eq!(texts(&scene.sent(2).await)[1], "Written");
    assert!(scene.workspace.path().join("a").exists());
}

#[tokio::test]
async fn a_schedule_delivers_a_failure_is_told_and_the_state_is_true() {
    let scene = Scene::new().await;
    scene
        .model
        .play([say("The digest"), Step::Refuse(401, json!({}))]);
    let fields = json!({
        "id": "s",
        "schedule": "@yearly",
        "input": {"prompt": "Digest"},
        "deliverTo": "tg:7",
    });
    let cron = &scene.daemon.services.cron;
    cron.create("test", json::decode_field("", &fields).unwrap(), None)
        .await
        .unwrap();
    cron.run_now("s".into()).await.unwrap();
    assert_eq!(texts(&scene.sent(1).await), ["The digest"]);
    scene.write(OWNER, OWNER, "Hello");
    assert!(texts(&scene.sent(2).await)[1].starts_with("I could not finish"));

    for (status, states) in [(409, &["degraded", "connected"][..]), (401, &["failed"])] {
        scene
            .telegram
            .lock()
            .unwrap()
            .refusals
            .push_back(("getUpdates", status));
        for state in states {
            scene
                .until(|_, report| {
                    (report["state"] == *state && !report.to_string().contains(TOKEN)).then_some(())
                })
                .await;
        }
    }
}

#[tokio::test]
async fn a_held_chat_holds_no_other_and_an_unlisted_one_gets_nothing_more() {
    let scene = Scene::new().await;
    scene
        .telegram
        .lock()
        .unwrap()
        .closed_chats
        .push((GROUP, 429, json!({"retry_after": 3600})));
    scene.model.play([
        say("For the group"),
        say("For the owner"),
        Step::Refuse(401, json!({})),
    ]);
    let session = scene.daemon.run("session.create", json!({})).await.unwrap()["id"].take();
    scene.deliver("group", GROUP, json!({"prompt": "Go"})).await;
    scene
        .deliver(
            "own",
            OWNER,
            json!({"prompt": "Go", "sessionId": session, "converse": true}),
        )
        .await;
    scene.deliver("bad", OWNER, json!({"prompt": "Go"})).await;
    let sent = scene.sent(2).await;
    assert_eq!(texts(&sent)[0], "For the owner");
    assert!(texts(&sent)[1].starts_with("The schedule bad failed"));

    scene.model.play([call(
        "workspace.mutate",
        json!({"operation": "mkdir", "path": "a"}),
    )]);
    scene.write(8, GROUP, "@OdinnBot one");
    scene.write(8, GROUP, "@OdinnBot two");
    scene
        .daemon
        .reaches("channel:tg:42:-100:1", "awaiting-approval")
        .await;
    scene.telegram.lock().unwrap().closed_chats.clear();
    scene.set_allowlist(r#"["7"]"#).await;
    scene
        .daemon
        .reaches("channel:tg:42:-100:1", "cancelled")
        .await;
    scene
        .wait_for_none("SELECT 1 FROM channel_inbox UNION SELECT 1 FROM channel_outbox")
        .await;
    assert_eq!(scene.sent(0).await.len(), 2);
    assert_eq!(scene.model.received().len(), 1);
}

#[tokio::test]
async fn a_group_is_followed_to_its_new_id_once_the_owner_lists_that() {
    let scene = Scene::new().await;
    scene.telegram.lock().unwrap().closed_chats.push((
        GROUP,
        400,
        json!({"migrate_to_chat_id": -200}),
    ));
    scene.model.play([say("Too early"), say("In time")]);
    scene.deliver("s", GROUP, json!({"prompt": "Go"})).await;
    scene.wait_for_none("SELECT 1 FROM channel_outbox").await;
    let problems = ChannelList::group_problems(&scene.daemon.services)
        .await
        .unwrap();
    assert!(problems[0].message.contains("privacy mode"));
    assert!(problems[1].next_action().contains("telegram:-200"));

    scene.set_allowlist(r#"["7", "-200"]"#).await;
    scene
        .daemon
        .services
        .cron
        .run_now("s".into())
        .await
        .unwrap();
    let sent = scene.sent(1).await;
    assert_eq!(sent[0]["chat_id"], -200);
    assert_eq!(texts(&sent), vec!["In time"]);
}

#[tokio::test]
async fn a_photo_reaches_the_model_and_a_file_that_cannot_is_explained() {
    let scene = Scene::new().await;
    scene
        .model
        .play([say("A red one"), say("We spoke of a photo")]);
    let send = |mut message: Value| {
        message["from"] = json!({"id": OWNER});
        message["chat"] = json!({"id": OWNER, "type": "private"});
        scene.update("message", message);
    };
    send(json!({"caption": "Which?", "photo": [{"file_id": "small"}, {"file_id": "large"}]}));
    assert_eq!(texts(&scene.sent(1).await), ["A red one"]);
    assert_eq!(scene.model.pictures(), [(8, 4)]);

    send(json!({"document": {"file_id": "huge", "file_size": 15_000_000}}));
    send(json!({"document": {"file_id": "gone"}}));
    send(json!({"text": "/compact"}));
    let sent = scene.sent(4).await;
    assert!(texts(&sent)[1].contains("11 MiB"));
    assert!(texts(&sent)[2].contains("could not fetch"));
    assert!(texts(&sent)[3].ends_with("We spoke of a photo"));
}

#[tokio::test]
async fn a_reminder_goes_to_the_chat_that_asked_and_to_a_target_but_once() {
    let scene = Scene::new().await;
    let services = &scene.daemon.services;
    let editor = Editor {
        actor: "test",
        impact_confirmed: true,
    };
    let target = json::decode_field(
        "",
        &json!({"name": "phone", "type": "channel", "chat": "tg:7"}),
    );
    settings::add_target(services, editor, target.unwrap())
        .await
        .unwrap();
    tokio::spawn(crate::doors::notices::supervise(services.clone()));

    scene.model.play([
        call("reminder.create", json!({"text": "Tea", "in": "1h"})),
        say("I will"),
    ]);
    scene.write(OWNER, OWNER, "Remind me");
    scene.sent(1).await;
    let other = json::decode_field("", &json!({"text": "Cake", "in": "2h"}));
    services
        .cron
        .create("test", other.unwrap(), Some("/".into()))
        .await
        .unwrap();
    scene.daemon.jump_to("2031-01-01T00:00").await;
    let sent = scene.sent(3).await;
    let first_lines = texts(&sent)
        .into_iter()
        .map(|text| text.split("\n\n").next().unwrap());
    assert_eq!(
        Vec::from_iter(first_lines),
        ["I will", "Reminder: Tea", "Late reminder\nCake"]
    );
    services.stop.cancel();
}

#[tokio::test]
async fn the_profile_is_not_sent_in_a_group() {
    let scene = Scene::new().await;
    let pinned = json!({"text": "I am allergic to peanuts", "pinned": true});
    scene.daemon.run("memory.remember", pinned).await.unwrap();
    scene.model.always(say("Soup"));
    for (count, chat) in [(1, GROUP), (2, OWNER)] {
        scene.write(OWNER, chat, "@OdinnBot what am I allergic to?");
        scene.sent(count).await;
        assert_eq!(
            scene.model.last().to_string().contains("peanuts"),
            chat == OWNER
        );
    }
}
