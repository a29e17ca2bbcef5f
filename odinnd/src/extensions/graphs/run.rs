//! `agent.delegate`: each node as one `agent.run`, once those that it depends on have completed.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use odinn_core::{
    audit::{Audit, Event, EventType, Subject},
    error::{Error, Kind, Result},
    json,
    secrets::PrivateKey,
};
use odinn_domains::models::Shortfall;
use odinn_engine::{
    approvals,
    runs::{Attempt, CHILD_ACTOR, Call, CommitHook, Ending},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    spec::{Delegation, Node},
    table::{self, Move, Status},
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answers {
    graph_run_id: String,
    /// By each node's `resultRef`.
    outputs: BTreeMap<String, String>,
}

pub async fn run(call: Call, delegation: Delegation) -> Result<Answers> {
    let parent = call
        .caller
        .bounds
        .capabilities
        .as_ref()
        .ok_or_else(super::not_submitted)?;
    let graph = delegation.check(&call.executor.registry, parent)?;
    let limit = Duration::from_millis(graph.max_run_ms as u64);
    let job_id = call.id.to_string();
    let graph_run_id = call
        .intent
        .declare(|db| Box::pin(table::start(db, job_id)))
        .await?;

    let mut waiting = Vec::from_iter(&graph.nodes);
    let mut running = FuturesUnordered::new();
    let mut answers = BTreeMap::<&String, (&Node, String)>::new();
    let mut first_failure = None::<Error>;
    let may_go_on = || !call.cancel.is_cancelled() && call.stopwatch.elapsed() < limit;
    loop {
        let is_ready = |node: &&Node| node.depends_on.iter().all(|id| answers.contains_key(id));
        while running.len() < graph.max_concurrency
            && let Some(place) = waiting.iter().position(is_ready).filter(|_| may_go_on())
        {
            let node = waiting.remove(place);
            let context = node
                .depends_on
                .iter()
                .map(|id| format!("The answer of {id}:\n{}\n\n", answers[id].1))
                .collect();
            running.push(run_node(&call, node, context, limit));
        }
        match running.next().await {
            Some((node, Ok(answer))) => drop(answers.insert(&node.id, (node, answer))),
            Some((node, Err(error))) => {
                let graver = first_failure
                    .filter(|first| first.kind == Kind::Uncertain || error.kind != Kind::Uncertain);
                first_failure =
                    graver.or_else(|| Some(error.within(format_args!("node {}", node.id))));
            }
            None => break,
        }
    }
    if may_go_on() {
        waiting.iter().for_each(|node| block(&call, node));
    }
    match first_failure {
        Some(error) => Err(error),
        None if call.cancel.is_cancelled() && !waiting.is_empty() => Err(Error::cancelled()),
        None if !waiting.is_empty() => Err(Error::new(
            Kind::Timeout,
            "the graph took more than its maxRunMs",
        )),
        None => {
            let outputs = answers
                .into_values()
                .map(|(node, answer)| (node.result_ref.clone(), answer))
                .collect();
            Ok(Answers {
                graph_run_id,
                outputs,
            })
        }
    }
}

fn block(call: &Call, node: &Node) {
    let job_id = call.id.to_string();
    let node_id = node.id.clone();
    call.intent.write_with_outcome(move |db| {
        let job_id = job_id.clone();
        let node_id = node_id.clone();
        let error_code = Some("DEPENDENCY_NOT_COMPLETED");
        Box::pin(
            Move {
                job_id,
                node_id,
                status: Status::Blocked,
                run_id: None,
                result_digest: None,
                error_code,
            }
            .make(db),
        )
    });
}

async fn run_node<'a>(
    call: &Call,
    node: &'a Node,
    context: String,
    graph_limit: Duration,
) -> (&'a Node, Result<String>) {
    let mut input = json::to_object(&node.input);
    // An attachment counts as untrusted. Memory is reached only through the tools that the node
    // asked for.
    let own = json!({
        "tools": node.tools,
        "attachment": context,
        "memory": {"autoRecall": false, "autoCompact": false},
    });
    input.extend(json::to_object(&own));
    let mut attempt = call.child("agent.run", input);
    attempt.request.caller.bounds.capabilities = Some(node.capabilities.clone());
    attempt.cancel = call.cancel.child_token();
    let hook = Arc::new(NodeHook {
        job_id: call.id.to_string(),
        node_id: node.id.clone(),
        subject: call.executor.subject(attempt.id.as_str(), &attempt.request),
        key: call.key.clone(),
    });
    attempt.extras.hook = Some(hook.clone());

    let cancel = attempt.cancel.clone();
    let stopwatch = attempt.stopwatch.clone();
    let starting = hook.moving_to(Status::Running);
    // Side by side, so that they share a commit. The node's is first in it.
    let mut both = pin!(async {
        let marking = call
            .executor
            .audit
            .change(|db| Box::pin(async { starting.make(db).await }));
        let (marked, ending) = tokio::join!(biased; marking, see_through(call, attempt, &hook));
        marked.and(ending)
    });
    let in_time = tokio::select! {
        biased;
        ending = &mut both => Some(ending),
        () = stopwatch.reaches(Duration::from_millis(node.timeout_ms as u64)) => None,
        () = call.stopwatch.reaches(graph_limit) => None,
    };
    let ending = match in_time {
        Some(ending) => ending,
        None => {
            cancel.cancel();
            both.await
        }
    };
    let answer = ending.and_then(|ending| match ending {
        Ending::Interrupted => Err(Error::new(
            Kind::Uncertain,
            "it was cancelled or ran out of time after it had begun",
        )),
        ending => ending
            .into_result()
            .map(|result| marked_answer_in(&result.output)),
    });
    (node, answer)
}

/// While the node waits for the operator, neither its time nor its graph's runs out.
async fn see_through(call: &Call, attempt: Attempt, hook: &NodeHook) -> Result<Ending> {
    let stopwatch = attempt.stopwatch.clone();
    let mut watching = call.executor.watch(&attempt);
    let mut ending = call.executor.attempt(attempt).await?;
    while ending.waits() {
        let holds = [stopwatch.hold(), call.stopwatch.hold()];
        let answered = watching.until_answered().await;
        drop(holds);
        let next = async { answered?.ending().await }.await;
        ending = next.inspect_err(|error| hook.settle_unanswered(call, error))?;
    }
    Ok(ending)
}

/// Nobody is left to take the answers of the nodes that waited when the last daemon died.
pub async fn withdraw_questions(audit: &Audit) -> Result<()> {
    let withdrawing = audit.transact(|db| {
        Box::pin(async {
            let mut events = Vec::new();
            for run_id in table::waiting_runs(db).await? {
                let run = Subject::of_run(&run_id, CHILD_ACTOR, "agent.run");
                events
                    .extend(approvals::withdraw(db, &run, "its graph was lost in a crash").await?);
            }
            Ok(((), events))
        })
    });
    withdrawing.await
}

fn marked_answer_in(output: &serde_json::Value) -> String {
    match json::decode_field::<Shortfall>("incomplete", &output["incomplete"]) {
        Ok(shortfall) => Shortfall::marked(answer_in(output), shortfall.cause()),
        Err(_) => answer_in(output).into(),
    }
}

fn answer_in(output: &serde_json::Value) -> &str {
    output["content"].as_str().unwrap_or_default()
}

/// Settles a node in the commit that records its run.
struct NodeHook {
    job_id: String,
    node_id: String,
    subject: Arc<Subject>,
    key: PrivateKey,
}

impl NodeHook {
    fn moving_to(&self, status: Status) -> Move {
        let job_id = self.job_id.clone();
        let node_id = self.node_id.clone();
        let run_id = Some(self.subject.run_id.clone());
        Move {
            job_id,
            node_id,
            status,
            run_id,
            result_digest: None,
            error_code: None,
        }
    }

    /// For a node whose run has ended as it waited, and so in no commit of this hook's.
    fn settle_unanswered(&self, call: &Call, error: &Error) {
        let status = match call.cancel.is_cancelled() {
            true => Status::Cancelled,
            false => Status::Failed,
        };
        let change = Move {
            error_code: Some(error.code()),
            ..self.moving_to(status)
        };
        call.intent
            .write_with_outcome(move |db| Box::pin(change.clone().make(db)));
    }
}

impl CommitHook for NodeHook {
    fn on_commit<'a>(
        &'a self,
        db: &'a mut SqliteConnection,
        ending: &'a Ending,
    ) -> BoxFuture<'a, Result<Vec<Event>>> {
        let (change, events) = match ending {
            Ending::Completed { live, .. } => {
                let result_digest =
                    Some(table::private_digest(&self.key, &answer_in(&live.output)));
                (
                    Move {
                        result_digest,
                        ..self.moving_to(Status::Completed)
                    },
                    Vec::new(),
                )
            }
            Ending::Stopped { error, .. } => {
                let status = if error.kind == Kind::Uncertain {
                    Status::NeedsReview
                } else {
                    Status::Failed
                };
                (
                    Move {
                        error_code: Some(error.code()),
                        ..self.moving_to(status)
                    },
                    Vec::new(),
                )
            }
            Ending::Waiting(_) | Ending::Paused(_) => return Box::pin(async { Ok(Vec::new()) }),
            Ending::Interrupted => {
                let event = Event::new(EventType::Cancelled, &self.subject, &json!({}))
                    .saying("its graph stopped it".into());
                (
                    Move {
                        error_code: Some("INTERRUPTED"),
                        ..self.moving_to(Status::NeedsReview)
                    },
                    vec![event],
                )
            }
        };
        Box::pin(async move { change.make(db).await.map(|()| events) })
    }
}
