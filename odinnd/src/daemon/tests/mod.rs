//! The real wiring, with a clock that the test sets and tools that misbehave on purpose.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use odinn_assistant::tools::Domains;
use odinn_core::{
    audit::Filter,
    clock::{Clock, Time},
    error::Result,
    json::{self, Nothing},
    log::Log,
    secrets::Secrets,
    state::StateDir,
    testing::time,
};
use odinn_domains::outside::World;
use odinn_engine::{
    gate::{Capability, Declaration, Safety},
    runs::{Caller, Projection, Request, Tool},
};
use odinn_proto::StatePaths;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::wiring::{self, Surroundings, WriterTask};
use crate::{admin::lifecycle::backup, extensions::mcp, services::Services};

mod desktop;
mod graph_login;
mod outside;
mod planted;
mod statements;
mod telegram;

fn with_bad_tools(domains: &Domains, servers: &Arc<mcp::Servers>) -> Vec<Tool> {
    let declare = |name| Declaration::reading(name, "", &[Capability::WORKSPACE_INSPECT]);
    let hang = |_, Nothing {}| std::future::pending::<Result<()>>();
    let mut tools = wiring::tools(domains, servers);
    tools.extend([
        Tool::reading(declare("test.hang"), Projection::WHOLE, hang),
        Tool::reading(
            Declaration {
                safety: Safety::WRITE,
                ..declare("test.effect")
            },
            Projection::WHOLE,
            hang,
        ),
        Tool::reading(
            declare("test.panic"),
            Projection::WHOLE,
            async |_, Nothing {}| -> Result<()> { panic!("on purpose") },
        ),
    ]);
    tools
}

struct Daemon {
    services: Arc<Services>,
    writer: WriterTask,
    now: Arc<AtomicI64>,
    folder: TempDir,
    world: Arc<dyn Fn() -> World>,
}

impl Daemon {
    async fn at(now: &str, config: Value) -> Self {
        Self::in_world(now, config, World::system).await
    }

    async fn in_world(now: &str, config: Value, world: impl Fn() -> World + 'static) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        Self::open(folder, Arc::new(time(now).0.into()), Arc::new(world)).await
    }

    /// Jobs run by themselves. Deadlines come only with [`Self::jump_to`].
    async fn open(folder: TempDir, now: Arc<AtomicI64>, world: Arc<dyn Fn() -> World>) -> Self {
        let state = StateDir::at(StatePaths::locate(Some(folder.path().into())).unwrap());
        let secrets = Arc::new(Secrets::open(&state).unwrap());
        let hands = now.clone();
        let clock = Clock::new(move || Time(hands.load(SeqCst)));
        let surroundings = Surroundings {
            secrets,
            log: Log::default(),
            clock,
            world: world(),
            tools: with_bad_tools,
        };
        let (services, writer) = wiring::open(state, surroundings).await.unwrap();
        tokio::spawn(
            services
                .stop
                .clone()
                .run_until_cancelled_owned(services.jobs.clone().dispatch()),
        );
        Self {
            services,
            writer,
            now,
            folder,
            world,
        }
    }

    /// Unless `orderly`, running work gets no chance to record anything, as in a crash.
    async fn restart(self, orderly: bool) -> Self {
        self.services.stop.cancel();
        if orderly {
            self.services.executor.drain(Duration::ZERO).await;
        }
        self.writer.finish().await;
        Self::open(self.folder, self.now, self.world).await
    }

    async fn jump_to(&self, now: &str) {
        self.now.store(time(now).0, SeqCst);
        self.services.cron.tick().await.unwrap();
        self.services.jobs.expire_due().await.unwrap();
    }

    async fn submit(&self, id: &str, tool: &str, timeout_ms: u32) {
        let caller = Caller::named("test");
        let request = Request {
            id: id.to_owned().try_into().ok(),
            tool: tool.into(),
            input: Default::default(),
            caller,
            reason: None,
        };
        self.services
            .jobs
            .submit(request, json::decode_field("", &timeout_ms.into()).unwrap())
            .await
            .unwrap();
    }

    async fn schedule(&self, schedule: &str, tool: &str) {
        let fields =
            json::decode_field("", &json!({"id": "s", "schedule": schedule, "tool": tool}))
                .unwrap();
        self.services
            .cron
            .create("test", fields, Some("/".into()))
            .await
            .unwrap();
    }

    async fn schedule_now(&self) -> Value {
        json::to_value(&self.services.cron.list().await.unwrap())["jobs"][0].take()
    }

    async fn job(&self, id: &str) -> Value {
        json::to_value(&self.services.jobs.get(id).await.unwrap())
    }

    async fn reaches(&self, id: &str, status: &str) -> Value {
        for _ in 0..10_000 {
            match json::to_value(&self.services.jobs.find(id).await.unwrap()) {
                job if job["status"] == status => return job,
                _ => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
        panic!("{id} did not become {status}: {}", self.job(id).await);
    }

    async fn run_status(&self, id: &str) -> String {
        json::word(&self.services.audit.run(id).await.unwrap().summary.status)
    }

    async fn events(&self, kind: &str) -> Vec<Value> {
        let events = self
            .services
            .audit
            .events(
                Filter {
                    kind: Some(kind.into()),
                    ..Filter::default()
                },
                None,
            )
            .await
            .unwrap();
        serde_json::from_str(&events.try_collect::<String>().await.unwrap()).unwrap()
    }

    fn request(&self, tool: &str, input: Value) -> Request {
        Request {
            id: None,
            tool: tool.into(),
            input: json::to_object(&input),
            caller: Caller::named("test"),
            reason: None,
        }
    }

    async fn run(&self, tool: &str, input: Value) -> Result<Value> {
        self.services
            .executor
            .run(self.request(tool, input))
            .await
            .map(|result| result.output)
    }

    async fn fails(&self, tool: &str, input: Value, cause: &str) {
        let error = self.run(tool, input.clone()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{tool} {input}: {error}");
    }

    /// Neither the state folder, its `.env` aside, nor a backup of it holds any of these.
    async fn assert_stores_none_of(&self, texts: &[&str]) {
        let state = &self.services.state;
        let elsewhere = TempDir::new().unwrap();
        let backup = backup::take(
            state,
            elsewhere.path().join("backup"),
            backup::Care::Checked,
        )
        .await
        .unwrap()
        .destination;
        let files = [state.root(), &backup]
            .into_iter()
            .flat_map(|folder| std::fs::read_dir(folder).unwrap())
            .map(|file| file.unwrap().path());
        for (file, content) in files
            .filter(|file| !file.ends_with(".env"))
            .filter_map(|file| std::fs::read(&file).ok().map(|content| (file, content)))
        {
            for text in texts {
                assert!(
                    memchr::memmem::find(&content, text.as_bytes()).is_none(),
                    "{text} is in {file:?}"
                );
            }
        }
    }

    async fn job_count(&self) -> Value {
        json::to_value(&self.services.jobs.counts().await.unwrap())["total"].take()
    }
}

const LONG: u32 = 600_000;
const NOW: &str = "2027-02-06T05:00";

#[tokio::test]
async fn a_panic_fails_its_own_job_alone() {
    let daemon = Daemon::at(NOW, json!({"jobs": {"concurrency": 1}})).await;
    daemon.submit("bad", "test.panic", LONG).await;
    daemon.submit("good", "text.echo", LONG).await;
    daemon.reaches("good", "completed").await;
    assert_eq!(
        daemon.job("bad").await["error"],
        "a bug in the tool stopped this run"
    );
}

#[tokio::test]
async fn a_time_out_retries_a_read_and_leaves_an_effect_for_review() {
    let daemon = Daemon::at(NOW, json!({})).await;
    daemon.submit("read", "test.hang", 5).await;
    daemon.submit("effect", "test.effect", 5).await;
    assert_eq!(daemon.reaches("read", "failed").await["attempts"], 3);
    assert_eq!(
        daemon.reaches("effect", "needs-review").await["attempts"],
        1
    );
    assert_eq!(
        [
            daemon.run_status("read").await,
            daemon.run_status("effect").await
        ],
        ["failed", "needs-review"]
    );
    assert_eq!(daemon.events("execution.readmitted").await.len(), 2);

    let resolve = async |id: &str| {
        let found =
            json::decode_field("", &json!({"outcome": "completed", "note": "seen"})).unwrap();
        daemon.services.jobs.resolve(id.into(), found, "test").await
    };
    assert!(resolve("read").await.is_err());
    resolve("effect").await.unwrap();
    assert_eq!(
        daemon.job("effect").await["resolution"]["note"].take(),
        json!("seen")
    );
    assert_eq!(daemon.run_status("effect").await, "completed");
    assert!(daemon.services.audit.verify(false).await.unwrap().valid);
}

#[tokio::test]
async fn jobs_keep_their_order_and_can_be_cancelled_at_any_point() {
    let daemon = Daemon::at(NOW, json!({"jobs": {"concurrency": 2}})).await;
    for (id, tool) in [
        ("read", "test.hang"),
        ("effect", "test.effect"),
        ("dropped", "text.echo"),
        ("last", "text.echo"),
    ] {
        daemon.submit(id, tool, LONG).await;
    }
    daemon.reaches("effect", "running").await;
    assert_eq!(daemon.job("last").await["status"], "queued");
    for id in ["dropped", "read", "effect"] {
        daemon.services.jobs.cancel(id.into()).await.unwrap();
    }
    for (id, status, attempts) in [
        ("dropped", "cancelled", 0),
        ("read", "cancelled", 1),
        ("effect", "needs-review", 1),
        ("last", "completed", 1),
    ] {
        assert_eq!(daemon.reaches(id, status).await["attempts"], attempts);
        assert_eq!(daemon.run_status(id).await, status);
    }
}

#[tokio::test]
async fn a_restart_retries_a_read_and_never_an_effect() {
    for orderly in [true, false] {
        let daemon = Daemon::at(NOW, json!({})).await;
        daemon.submit("read", "test.hang", LONG).await;
        daemon.submit("effect", "test.effect", LONG).await;
        daemon.reaches("effect", "running").await;
        let daemon = daemon.restart(orderly).await;
        let read = daemon.reaches("read", "running").await;
        let effect = daemon.job("effect").await;
        assert_eq!(read["attempts"], 2);
        assert_eq!(read["recoveredAt"].is_null(), orderly);
        assert_eq!(effect["status"], "needs-review");
        assert_eq!(effect["attempts"], 1);
        assert_eq!(daemon.restart(false).await.job("effect").await, effect);
    }
}

#[tokio::test]
async fn missed_occurrences_fire_once_in_all() {
    let daemon = Daemon::at(NOW, json!({})).await;
    daemon.schedule("0 4 * * *", "text.echo").await;
    daemon.now.store(time("2027-02-09T07:00").0, SeqCst);
    for _ in 0..20 {
        assert_eq!(
            daemon.schedule_now().await["nextRunAt"],
            "2027-02-07T04:00:00.000Z"
        );
    }
    daemon.jump_to("2027-02-09T07:00").await;
    daemon
        .reaches("cron:s:2027-02-09T04:00:00.000Z", "completed")
        .await;
    let daemon = daemon.restart(false).await;
    daemon.jump_to("2027-02-09T07:30").await;
    let schedule = daemon.schedule_now().await;
    assert_eq!(
        [&schedule["lastRunAt"], &schedule["nextRunAt"]],
        ["2027-02-09T04:00:00.000Z", "2027-02-10T04:00:00.000Z"]
    );
    assert_eq!(daemon.job_count().await, json!(1));
    assert_eq!(
        daemon.events("cron.missed").await[0]["data"]["missed"].take(),
        json!(2)
    );
}

#[tokio::test]
async fn the_next_wake_follows_the_end_of_summer_time() {
    let daemon = Daemon::at("2026-10-23T07:01", json!({})).await;
    let fields =
        json!({"schedule": "0 9 * * 1-5", "timezone": "Europe/Berlin", "tool": "text.echo"});
    let cron = &daemon.services.cron;
    cron.create(
        "test",
        json::decode_field("", &fields).unwrap(),
        Some("/".into()),
    )
    .await
    .unwrap();
    assert_eq!(
        json::to_value(&cron.list().await.unwrap())["nextWake"],
        "2026-10-26T08:00:00.000Z"
    );
}

#[tokio::test]
async fn an_idle_day_calls_no_model() {
    let model = odinn_tests::provider::Provider::start();
    let daemon = Daemon::at(
        NOW,
        json!({"providers": {"local": {"baseUrl": model.url, "models": ["m"]}}}),
    )
    .await;
    for hour in 0..24 {
        daemon.jump_to(&format!("2027-02-07T{hour:02}:00")).await;
    }
    assert!(model.received().is_empty());
    assert!(daemon.job_count().await == 0);
}

#[tokio::test]
async fn a_clock_that_goes_back_repeats_nothing_and_stalls_nothing() {
    let daemon = Daemon::at(NOW, json!({})).await;
    daemon.schedule("0 4 * * *", "text.echo").await;
    daemon.jump_to("2027-02-07T04:00").await;
    daemon
        .reaches("cron:s:2027-02-07T04:00:00.000Z", "completed")
        .await;
    for now in [
        "2027-02-07T03:59",
        "2027-02-07T04:00",
        "2027-02-06T12:00",
        "2027-02-07T04:00",
    ] {
        daemon.jump_to(now).await;
    }
    assert_eq!(daemon.job_count().await, 1);
    daemon.jump_to("2031-01-01T00:00").await;
    daemon.jump_to("2027-02-07T12:00").await;
    assert_eq!(
        daemon.schedule_now().await["nextRunAt"],
        "2027-02-08T04:00:00.000Z"
    );
}

#[tokio::test]
async fn approvals_expire_and_an_unfinished_occurrence_skips_the_next() {
    let rule = json!({"id": "ask", "type": "tool.requires-approval", "values": ["text.echo"]});
    let daemon = Daemon::at(NOW, json!({"policy": {"invariants": [rule]}})).await;
    let request = Request {
        id: "attended".to_owned().try_into().ok(),
        ..daemon.request("text.echo", json!({}))
    };
    daemon.services.executor.run(request).await.err();
    daemon.submit("job", "text.echo", LONG).await;
    daemon.reaches("job", "awaiting-approval").await;
    daemon.schedule("1 * * * *", "text.echo").await;
    daemon.jump_to("2027-02-06T05:01").await;
    let scheduled = "cron:s:2027-02-06T05:01:00.000Z";
    daemon.reaches(scheduled, "awaiting-approval").await;

    daemon.jump_to("2027-02-06T06:01").await;
    assert_eq!(daemon.run_status("attended").await, "failed");
    assert_eq!(daemon.run_status("job").await, "awaiting_approval");
    assert_eq!(daemon.run_status(scheduled).await, "awaiting_approval");
    assert_eq!(daemon.events("cron.skipped").await.len(), 1);
    daemon.jump_to("2027-02-07T05:01").await;
    assert_eq!(daemon.job("job").await["error"], "the approval expired");
    assert_eq!(daemon.run_status(scheduled).await, "failed");
    assert_eq!(
        daemon.schedule_now().await["lastStatus"].take(),
        json!("error")
    );
}

#[tokio::test]
async fn a_reminder_that_was_slept_through_comes_once_and_a_clock_set_back_moves_none() {
    let daemon = Daemon::at(NOW, json!({})).await;
    let cron = &daemon.services.cron;
    for fields in [
        json!({"text": "Tea", "at": "2027-02-06 06:00"}),
        json!({"text": "Stretch", "schedule": "0 7 * * *"}),
    ] {
        let fields = json::decode_field("", &fields).unwrap();
        cron.create("test", fields, Some("/".into())).await.unwrap();
    }
    let late_marks = async || {
        let events = daemon.events("cron.reminded").await;
        Value::from_iter(events.iter().map(|event| event["data"]["late"].clone()))
    };
    daemon.jump_to("2027-02-05T08:00").await;
    assert_eq!(late_marks().await, json!([]));
    daemon.jump_to("2027-02-06T06:00").await;
    assert_eq!(late_marks().await, json!([false]));
    daemon.jump_to("2027-02-09T12:00").await;
    daemon.jump_to("2027-02-09T12:01").await;
    assert_eq!(late_marks().await, json!([false, true]));
}

/// The program that runs these tests is no daemon.
fn opener() -> odinn_documents::Opener {
    odinn_documents::Opener::new(odinn_tests::program("odinnd"))
}
