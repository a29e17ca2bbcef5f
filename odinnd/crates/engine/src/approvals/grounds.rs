//! Why a question is asked, and the words in which every door says so.

use odinn_core::text::visible;
use odinn_proto::replies::{Grounds, Origin, Provenance, TextSource};

use crate::{
    gate::Decision,
    runs::{Caller, Tool},
};

/// Empty if the call needs nobody's word.
pub(super) fn reasons(tool: &Tool, caller: &Caller, decision: &Decision) -> Vec<String> {
    let declaration = tool.declaration;
    let reason = if let Some(rule) = decision.approval_invariant() {
        format!("your invariant {} asks about it", rule.invariant_id)
    } else if !declaration.safety.requires_approval {
        let needed = caller.model.and_then(|choice| tool.consent_needed(choice));
        return Vec::from_iter(needed.map(String::from));
    } else if declaration.is_foreign() {
        "it is another program's tool, which could do anything".into()
    } else {
        format!("{} always asks", declaration.name)
    };
    vec![reason]
}

pub(super) fn in_lines(origin: &Origin, grounds: &Grounds, approval_id: &str) -> Vec<String> {
    let place = (1..)
        .zip(&grounds.together)
        .find(|(_, id)| *id == approval_id);
    let place = place.map(|(place, _)| format!("Call {place} of {}.", grounds.together.len()));
    let asker = match (&origin.schedule, &origin.session) {
        (Some(schedule), _) => format!(" by the schedule “{}”", schedule.name),
        (None, Some(session)) => format!(" in the chat “{}”", session.name),
        (None, None) => String::new(),
    };
    let why = (!grounds.reasons.is_empty())
        .then(|| format!("Asked{asker} because {}.", grounds.reasons.join(", and ")));
    let sources = grounds.sources.iter().map(source_in_words);
    let lines = place.into_iter().chain(why).chain(sources);
    lines.map(|line| visible::line(&line)).collect()
}

fn source_in_words(TextSource { text, from, place }: &TextSource) -> String {
    match from {
        Provenance::Owner => format!("From your own words: {text}"),
        Provenance::Content => format!(
            "First seen in {}: {text}",
            place.as_deref().unwrap_or_default()
        ),
        Provenance::Nowhere => format!("From nowhere, as the model wrote it first: {text}"),
    }
}
