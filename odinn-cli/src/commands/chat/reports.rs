//! What a chat has changed, cost and filled so far.

use odinn_proto::{
    UsageRequest,
    replies::{
        DraftReview,
        outputs::{ContextUse, DraftList, GitPatch},
    },
};
use serde::Deserialize;
use serde_json::json;

use super::Room;
use crate::{
    failure::{Result, tell},
    human::words,
    output, terminal,
};

const METER_CELLS: usize = 10;
/// The most that `usage` looks back.
const ALL_DAYS: u32 = 3660;

#[derive(Deserialize)]
struct Spending {
    days: Vec<Sum>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sum {
    total_tokens: u64,
    cost_usd: f64,
    unpriced_calls: u64,
}

pub fn meter(context: ContextUse) -> String {
    let percent = (100 * context.used_tokens)
        .div_ceil(context.limit_tokens.max(1))
        .min(100);
    let filled = (percent * METER_CELLS + 50) / 100;
    let bar = "█".repeat(filled) + &"░".repeat(METER_CELLS - filled);
    format!(
        "context {bar} {percent}% of {}k tokens",
        context.limit_tokens / 1000
    )
}

impl Room<'_> {
    pub(super) async fn show_cost(&self) -> Result {
        if self.setting.session.is_some() {
            let spent = self.spent(ALL_DAYS, self.setting.session.clone()).await?;
            tell(format_args!("This chat: {spent}"));
        }
        tell(format_args!("Today in all: {}", self.spent(1, None).await?));
        Ok(())
    }

    async fn spent(&self, days: u32, session: Option<String>) -> Result<String> {
        let period = UsageRequest {
            days: Some(days),
            session,
            run: None,
        };
        let Spending { days } = output::read(&self.daemon.assistant().await?.usage(period).await?)?;
        let tokens: u64 = days.iter().map(|day| day.total_tokens).sum();
        let cost = words::dollars(days.iter().fold(0.0, |sum, day| sum + day.cost_usd));
        Ok(
            match days.iter().map(|day| day.unpriced_calls).sum::<u64>() {
                0 => format!("{tokens} tokens, {cost}"),
                calls => format!("{tokens} tokens, {cost}; calls that have no price: {calls}"),
            },
        )
    }

    pub(super) async fn show_diff(&self) -> Result {
        let DraftList { drafts } = self.call("draft.list", json!({})).await?;
        let session = &self.setting.session;
        let own = drafts
            .iter()
            .find(|draft| session.is_some() && draft.session_id == *session);
        if let Some(draft) = own {
            let review: DraftReview = self
                .call("draft.show", json!({"draftId": draft.id}))
                .await?;
            tell("In this chat's draft:");
            review
                .files
                .iter()
                .for_each(|file| terminal::show_diff(&file.diff));
            return Ok(());
        }
        let GitPatch { patch, truncated } = self.call("git.diff", json!({})).await?;
        terminal::show_diff(&patch);
        if truncated {
            tell("There is more, which `git diff HEAD` shows.");
        } else if patch.is_empty() {
            tell("No tracked file has changed since the last commit.");
        }
        Ok(())
    }
}
