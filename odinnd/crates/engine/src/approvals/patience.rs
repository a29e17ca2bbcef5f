//! How long a question waits for its answer.

use odinn_core::{config::Section, json::Bounded};
use serde::Deserialize;

use crate::{gate::Declaration, runs::Caller};

const BRIEF_SECONDS: i64 = 300;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ApprovalsSection {
    wait_hours: Bounded<1, 720, 24>,
}

impl Section for ApprovalsSection {
    const KEY: &str = "approvals";
}

impl ApprovalsSection {
    pub(super) fn seconds_for(&self, tool: &Declaration, caller: &Caller) -> i64 {
        let blocks_nobody = caller.is_detached || caller.submitted;
        // Five minutes would fail nearly every scheduled command, as nobody is there to expect it.
        if caller.schedule.is_some() || blocks_nobody && !tool.safety.goes_stale {
            self.wait_hours.get() as i64 * 3600
        } else {
            BRIEF_SECONDS
        }
    }
}
