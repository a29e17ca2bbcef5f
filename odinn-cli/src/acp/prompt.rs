//! One turn, as the editor is told of it.

use std::collections::HashMap;

use futures_util::{StreamExt, stream::FuturesUnordered};
use odinn_proto::{
    Answers, RunRequest,
    replies::{
        AnsweredApproval, Approval, CallStatus, CommandOutput, News, Progress, Stage, ToolCallNews,
        outputs::Shortfall,
    },
};
use serde_json::{Value, json};

use super::{Agent, content};
use crate::{
    failure::{Failure, Result},
    output, question, turn,
};

/// Each update replaces a call's content, so it carries only the end of what a command has printed.
const MAX_PRINTED_BYTES: usize = 8000;

pub struct Prompt<'a> {
    pub agent: &'a Agent<'a>,
    pub session_id: &'a str,
}

impl Prompt<'_> {
    /// Gives the reason for which it has stopped.
    pub async fn play(&self, request: RunRequest) -> Result<&'static str> {
        let mut assistant = self.agent.daemon.assistant().await?;
        let mut happenings = assistant.watch(request).await?.into_inner();
        let mut questions = FuturesUnordered::new();
        let mut printed = HashMap::new();
        loop {
            let happening = tokio::select! {
                happening = happenings.message() => happening?.ok_or(Failure::Stopped)?,
                // An answer may come too late. The stream says what came of the call.
                Some(_) = questions.next() => continue,
            };
            match News::read(&happening.event, &happening.json)? {
                Some(News::Delta(piece)) => self.say("agent_message_chunk", &piece.delta)?,
                Some(News::Progress(progress)) => self.show_progress(&progress)?,
                Some(News::ToolCall(call)) => self.show_call(&call)?,
                Some(News::Output(piece)) => self.show_output(&mut printed, piece)?,
                Some(News::Approval(approval)) => questions.push(self.ask(*approval)),
                None if happening.event == News::RESULT => {
                    return self.conclude(&happening.json).await;
                }
                Some(News::Answered(_)) | None => {}
            }
        }
    }

    async fn conclude(&self, result: &str) -> Result<&'static str> {
        let answer = turn::answer_in(result)?;
        if let Some(approval) = answer.draft.and_then(|draft| draft.approval) {
            self.review(approval).await?;
        }
        Ok(match answer.incomplete {
            None => "end_turn",
            Some(Shortfall::Length) => "max_tokens",
            Some(Shortfall::Refused) => "refusal",
        })
    }

    /// A draft's one question comes after its run has ended.
    async fn review(&self, approval: Approval) -> Result {
        let id = approval.run_id.clone();
        self.update(
            "tool_call",
            json!({"toolCallId": id, "title": approval.shown.summary, "kind": "edit"}),
        )?;
        let (is_approved, answered) = self.ask(approval).await?;
        let is_applied = is_approved && answered.iter().all(|it| it.ok);
        let mut ending =
            json!({"toolCallId": id, "status": if is_applied { "completed" } else { "failed" }});
        if let Some(cause) = answered.iter().find_map(|it| it.error.as_ref()) {
            ending["content"] = json!([content::verbatim(cause)]);
        }
        self.update("tool_call_update", ending)
    }

    fn update(&self, kind: &str, update: Value) -> Result {
        self.agent.update(self.session_id, kind, update)
    }

    fn say(&self, kind: &str, words: &str) -> Result {
        self.update(kind, json!({"content": content::text(words)}))
    }

    fn show_progress(&self, Progress { stage, message }: &Progress) -> Result {
        match stage {
            Stage::AttachmentCut | Stage::LeftOut | Stage::Fallback | Stage::TextWithdrawn => {
                self.say("agent_thought_chunk", &format!("Note: {message}\n"))
            }
            _ => Ok(()),
        }
    }

    fn show_call(&self, call: &ToolCallNews) -> Result {
        let id = &call.run_id;
        match (call.status, &call.error) {
            (CallStatus::Started, _) => self.update(
                "tool_call",
                json!({
                    "toolCallId": id,
                    "title": turn::calls::title(call),
                    "kind": content::kind_of(&call.tool),
                    "status": "in_progress",
                    "rawInput": call.input,
                }),
            ),
            // A call of a tool that does not exist has never started.
            _ if id.is_empty() => Ok(()),
            (_, None) => self.update("tool_call_update", json!({"toolCallId": id, "status": "completed"})),
            (_, Some(cause)) => self.update(
                "tool_call_update",
                json!({"toolCallId": id, "status": "failed", "content": [content::verbatim(cause)]}),
            ),
        }
    }

    fn show_output(&self, printed: &mut HashMap<String, String>, piece: CommandOutput) -> Result {
        let so_far = printed.entry(piece.run_id.clone()).or_default();
        *so_far += &piece.output;
        so_far.drain(..so_far.ceil_char_boundary(so_far.len().saturating_sub(MAX_PRINTED_BYTES)));
        let update = json!({"toolCallId": piece.run_id, "content": [content::verbatim(so_far)]});
        self.update("tool_call_update", update)
    }

    /// Puts the question, and passes its answer on. Gives whether that was yes, and what came of it.
    async fn ask(&self, approval: Approval) -> Result<(bool, Vec<AnsweredApproval>)> {
        let call = json!({
            "toolCallId": approval.run_id,
            "title": approval.shown.summary,
            "kind": content::kind_of(&approval.tool),
            "content": content::of_question(&approval),
        });
        self.update("tool_call_update", call.clone())?;
        let option = |id, name: &str, kind| json!({"optionId": id, "name": name, "kind": kind});
        let mut options = vec![option("approve", "Approve", "allow_once")];
        if approval.grantable {
            let reach = format!("Allow {}", question::grant_on_offer(&approval));
            options.push(option("grant", &reach, "allow_always"));
        }
        options.push(option("deny", "Deny", "reject_once"));
        let question = json!({"sessionId": self.session_id, "toolCall": call, "options": options});
        let answer = self
            .agent
            .editor
            .ask("session/request_permission", question)
            .await?;
        let chosen = answer["outcome"]["optionId"].as_str();
        let approved = matches!(chosen, Some("approve" | "grant"));
        let answers = Answers {
            ids: vec![approval.id],
            approved,
            grant_for: (chosen == Some("grant")).then(|| "1h".into()),
            reason: None,
        };
        let mut work = self.agent.daemon.work().await?;
        Ok((
            approved,
            output::read(&work.answer_approvals(answers).await?)?,
        ))
    }
}
