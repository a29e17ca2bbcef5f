//! Kills the daemon while reminders fall due and are sent, and counts what became of them.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;

use crate::{Client, Database, Home, Webhook, wait_for};

pub struct Tally {
    pub acknowledged: usize,
    /// Those that the target got twice. Each was the last that it took before a kill.
    pub repeated: usize,
}

/// It panics if a reminder is lost, is in the inbox twice, or is sent twice for any other reason.
pub fn run(mut home: Home, kills: usize, seed: u64) -> Tally {
    let mut random = fastrand::Rng::with_seed(seed);
    let webhook = Webhook::start();
    let target = json!({"name": "hook", "type": "webhook", "url": webhook.url("json")});
    let mut http = home.start();
    http.post("/notify", target);

    let mut acknowledged = Vec::new();
    let mut cuts = BTreeSet::new();
    for round in 0..kills {
        let pause = Duration::from_micros(random.u64(..150_000));
        let own_seed = random.u64(..);
        std::thread::scope(|threads| {
            let setting = threads.spawn(|| set_until_killed(&http, round, own_seed));
            std::thread::sleep(pause);
            home.kill();
            acknowledged.extend(setting.join().expect("the client ends"));
        });
        // It is answered only once the dead daemon's last request has been read.
        Client::new(webhook.port).send("POST /kill", json!({}));
        cuts.insert(webhook.posts().len() - 1);
        http = home.start();
    }
    wait_for("all to be sent", || {
        let is_due = http.get("/cron").ok()["jobs"] != json!([]);
        (!is_due && http.get("/notify").ok()["targets"][0]["waiting"] == 0).then_some(())
    });
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);

    let posts = webhook.posts();
    let sent = Vec::from_iter((0..).zip(&posts).filter(|(place, _)| !cuts.contains(place)));
    let mut texts = BTreeSet::new();
    let mut repeated = 0;
    for (index, (_, post)) in sent.iter().enumerate() {
        if !texts.insert(first_line(post.json()["text"].as_str().expect("a text"))) {
            let (place, earlier) = sent[index - 1];
            assert_eq!(
                earlier.json()["seq"],
                post.json()["seq"],
                "a repeat follows its first copy"
            );
            assert!(
                cuts.contains(&(place + 1)),
                "{} was repeated without a kill",
                post.body
            );
            repeated += 1;
        }
    }
    for text in &acknowledged {
        assert!(texts.contains(text), "{text} was lost");
    }
    let mut database = Database::open(&home.state.join("odinn.db"));
    assert_eq!(
        database.number("SELECT count(*) FROM unread") as usize,
        texts.len()
    );
    database.close();
    Tally {
        acknowledged: acknowledged.len(),
        repeated,
    }
}

fn set_until_killed(http: &Client, round: usize, seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let set = |number| {
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
        let text = format!("{round}-{number}");
        let reminder = json!({"text": text, "in": format!("{}ms", random.u32(1..80))});
        let reply = http.try_send("POST /cron", reminder.to_string()).ok()?;
        assert_eq!(reply.status, 200, "{}", reply.text);
        Some(text)
    };
    (0..).map_while(set).collect()
}

/// A late one has a remark below.
fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().into()
}
