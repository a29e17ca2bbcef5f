//! Keeping aside what a run's model is not shown whole.

use odinn_core::error::Result;
use odinn_domains::{
    models::Part,
    records::asides::{Aside, Owner},
};
use odinn_engine::runs::{Call, Executor, Exposure, Tool};
use odinn_proto::replies::Picture;
use serde::{Deserialize, Serialize};

use super::excerpt;

/// The model can reach the rest, so it need not pay for more.
const MAX_EXCERPT_BYTES: usize = 12_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Shelf {
    /// Without one, what is kept ends with the run.
    pub session_id: Option<String>,
    pub is_used: bool,
    /// Some of it came from a live-only tool, so what is read from here counts as such too.
    pub has_live_only: bool,
}

/// What a text is kept as.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub exposure: Exposure,
    /// `None` for an attachment.
    pub tool: Option<&'a Tool>,
    /// The model has the tool that reads what is kept.
    pub is_reachable: bool,
}

impl Shelf {
    /// What the model is shown of `whole`, which is longer than `room`.
    pub async fn excerpt(
        &mut self,
        call: &Call,
        whole: &str,
        room: usize,
        source: Source<'_>,
    ) -> Result<String> {
        if !source.is_reachable {
            return Ok(excerpt::start_and_end(whole, room, "Ask for less at once."));
        }
        let text = excerpt::with_short_lines(whole);
        let aside = Aside::Text {
            text: text.clone(),
            is_private: source.exposure.includes(Exposure::PRIVATE),
            is_untrusted: source.exposure.includes(Exposure::UNTRUSTED),
        };
        let id = self.keep(call, &aside, source.tool).await?;
        let how = format!("aside_read with the id {id} searches it, and gives any line or page.");
        Ok(excerpt::start_and_end(
            &text,
            room.min(MAX_EXCERPT_BYTES),
            &how,
        ))
    }

    /// A session then holds only its id, and stays quick to read.
    pub async fn picture(&mut self, call: &Call, picture: Picture) -> Result<Part> {
        self.keep(call, &Aside::Picture(picture), None)
            .await
            .map(Part::KeptPicture)
    }

    /// It lasts no longer than a session would keep the tool's result itself.
    async fn keep(&mut self, call: &Call, aside: &Aside, tool: Option<&Tool>) -> Result<String> {
        let is_live_only = tool.is_some_and(|tool| tool.declaration.is_live_only);
        let is_transient = tool
            .and_then(|tool| tool.offer)
            .is_some_and(|offer| offer.is_transient);
        let owner = Owner {
            run_id: call.id.to_string(),
            session_id: self.session_id.clone().filter(|_| !is_live_only),
            is_fleeting: is_live_only || is_transient,
        };
        let sealed = aside.seal(call.aside_keys(), owner);
        let id = sealed.id.clone();
        self.is_used = true;
        self.has_live_only |= is_live_only;
        call.executor
            .audit
            .change(|db| Box::pin(sealed.insert(db)))
            .await?;
        Ok(id)
    }
}

/// At the start: deletes what only the last process could open, and what its runs left behind.
pub async fn sweep_asides(executor: &Executor) -> Result<()> {
    let ids: Vec<String> = sqlx::query_scalar(
        "SELECT id FROM asides WHERE is_fleeting UNION
         SELECT id FROM asides WHERE session_id IS NULL AND run_id NOT IN (SELECT run_id FROM pauses)",
    ).fetch_all(&executor.readers).await?;
    if ids.is_empty() {
        return Ok(());
    }
    let deleting = executor.audit.change(move |db| {
        Box::pin(async move {
            let delete =
                sqlx::query("DELETE FROM asides WHERE id IN (SELECT value FROM json_each(?))");
            Ok(delete
                .bind(sqlx::types::Json(ids))
                .execute(db)
                .await
                .map(drop)?)
        })
    });
    deleting.await
}
