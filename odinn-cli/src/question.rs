//! The calls of one reply that wait for approval, put to the person at a terminal as one question.

use odinn_proto::{Answers, replies::Approval};

use crate::{
    failure::{Failure, Result, tell},
    keyboard::{Keyboard, Typed},
    output, terminal,
};

/// The approvals that have had no answer yet.
#[derive(Default)]
pub struct Question {
    open: Vec<Approval>,
    /// All have come, and have been shown.
    is_whole: bool,
    is_one_by_one: bool,
}

impl Question {
    pub fn add(&mut self, approval: Approval) {
        terminal::show_diff(&output::question(&approval.shown));
        self.is_whole = approval
            .grounds
            .together
            .last()
            .is_none_or(|last| *last == approval.id);
        // A script gives a line for each call.
        self.is_one_by_one = !terminal::is_attended();
        self.open.push(approval);
    }

    pub fn is_open(&self) -> bool {
        self.is_whole && !self.open.is_empty()
    }

    /// False if it was not open.
    pub fn close(&mut self, id: &str) -> bool {
        self.open
            .extract_if(.., |approval| approval.id == id)
            .count()
            > 0
    }

    /// For a call that has ended without an answer.
    pub fn close_call(&mut self, run_id: &str) {
        self.open.retain(|approval| approval.run_id != run_id);
    }

    /// For want of a keyboard.
    pub fn leave(&mut self) {
        let ids = Vec::from_iter(self.open.drain(..).map(|approval| approval.id)).join(" ");
        tell(format_args!(
            "Waiting. Answer in another terminal with `odinn approve {ids}` or `odinn deny {ids}`."
        ));
    }

    /// Gives the answer to one call, or to all.
    pub async fn ask(&mut self, keyboard: &mut Keyboard) -> Result<Answers> {
        keyboard.discard_pending();
        loop {
            let asked = if self.is_one_by_one {
                &self.open[..1]
            } else {
                &self.open[..]
            };
            let is_grantable = matches!(asked, [only] if only.grantable);
            let mut answers = Answers {
                ids: asked.iter().map(|approval| approval.id.clone()).collect(),
                ..Answers::default()
            };
            let line = match keyboard.answer(&prompt(asked)).await? {
                Typed::Line(line) => line,
                Typed::End => String::new(),
                Typed::Interrupt => return Err(Failure::Stopped),
            };
            let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((&line, ""));
            match (word.to_lowercase().as_str(), rest.trim()) {
                ("y" | "yes", "") => answers.approved = true,
                ("a" | "allow", "") if is_grantable => {
                    answers.approved = true;
                    answers.grant_for = Some("1h".into());
                }
                ("e" | "each", "") => {
                    self.is_one_by_one = true;
                    continue;
                }
                ("n" | "no" | "", reason) => answers.reason = Some(reason.into()),
                _ if terminal::is_attended() => continue,
                _ => {}
            }
            return Ok(answers);
        }
    }
}

fn prompt(asked: &[Approval]) -> String {
    let [only] = asked else {
        return format!(
            "All {}: [y]es, [N]o (and why), or [e]ach in turn? ",
            asked.len()
        );
    };
    let place = (1..)
        .zip(&only.grounds.together)
        .find(|(_, id)| **id == only.id);
    let heading = place.map(|(place, _)| format!("Call {place}, {}: ", only.tool));
    let for_a_while = only
        .grantable
        .then(|| format!(", [a]llow {}", grant_on_offer(only)));
    format!(
        "{}[y]es, [N]o (and why){}? ",
        heading.unwrap_or_default(),
        for_a_while.unwrap_or_default()
    )
}

pub fn grant_on_offer(approval: &Approval) -> String {
    let reach = match &approval.grant_path {
        Some(folder) => format!("{}/", output::excerpt(folder)),
        None => "this whole workspace".into(),
    };
    format!("{} in {reach} for an hour", approval.tool)
}
