//! A conversation as the strictest providers want it: the user starts, speakers take turns, and
//! each call has one result straight after it.

use odinn_domains::models::{Message, Part, Role, ToolCall};
use serde_json::json;

const NO_ANSWER: &str = "(interrupted)";
const NO_QUESTION: &str = "(The conversation goes on from here.)";

/// It mends by adding, so that a request which was sent stays the start of the next.
pub fn well_formed(messages: impl Iterator<Item = Message>) -> Vec<Message> {
    let (mut mended, spoken): (Vec<_>, Vec<_>) =
        messages.partition(|message| message.role == Role::System);
    let mut spoken = spoken.into_iter().peekable();
    while let Some(message) = spoken.next() {
        let calls: Vec<_> = message.calls().cloned().collect();
        append(&mut mended, message);
        let mut results: Vec<_> =
            std::iter::from_fn(|| spoken.next_if(|next| next.role == Role::Tool)).collect();
        for call in &calls {
            let own = results
                .iter()
                .position(|one| one.result().is_some_and(|result| result.call_id == call.id));
            mended.push(own.map_or_else(|| interrupted(call), |index| results.remove(index)));
        }
    }
    mended
}

fn append(mended: &mut Vec<Message>, message: Message) {
    let last = mended.last_mut().filter(|last| last.role != Role::System);
    match (last, message.role) {
        (_, Role::Tool) => {}
        (None, Role::Assistant) => mended.extend([Message::new(Role::User, NO_QUESTION), message]),
        (Some(last), Role::User) if last.role == Role::Tool || was_asked(last) => {
            mended.extend([Message::new(Role::Assistant, NO_ANSWER), message]);
        }
        (Some(last), role) if last.role == role => {
            last.parts.push(Part::Text("\n\n".into()));
            // State must come first in a message, and was made for one that started with it.
            last.parts.extend(
                message
                    .parts
                    .into_iter()
                    .filter(|part| !matches!(part, Part::State(_))),
            );
        }
        _ => mended.push(message),
    }
}

/// Only a message that a model was asked to answer has notes.
fn was_asked(message: &Message) -> bool {
    message.role == Role::User && message.notes().next().is_some()
}

fn interrupted(call: &ToolCall) -> Message {
    let error = json!({
        "code": "INTERRUPTED",
        "message": "The call was interrupted, and may or may not have run.",
    });
    Message::failure(call, json!({"ok": false, "error": error}).to_string())
}
