//! A model's calls on stderr, each as one line once it has ended.

use console::Style;
use odinn_proto::replies::{CallStatus, CommandOutput, ToolCallNews};

use super::footer;
use crate::{failure::printable, output, terminal};

#[derive(Default)]
pub struct Calls {
    running: Vec<Running>,
    printed: terminal::Lines,
}

struct Running {
    run_id: String,
    title: String,
    is_announced: bool,
}

pub fn title(call: &ToolCallNews) -> String {
    let title = format!("{} {}", output::excerpt(&call.tool), call.gist);
    printable(title.trim_end())
}

impl Calls {
    pub fn take(&mut self, call: &ToolCallNews) {
        self.printed.finish();
        if call.status == CallStatus::Started {
            self.running.push(Running {
                run_id: call.run_id.clone(),
                title: title(call),
                is_announced: false,
            });
            if !footer::is_possible() {
                self.announce(&call.run_id);
            }
            return;
        }
        let ended = self
            .running
            .extract_if(.., |it| it.run_id == call.run_id)
            .next();
        let title = ended.map_or_else(|| output::excerpt(&call.tool), |ended| ended.title);
        match &call.error {
            _ if call.denied => terminal::aside(&format!("✗ {title} · denied")),
            Some(error) => terminal::styled(
                Style::new().red(),
                &format!("✗ {title} · {}", output::excerpt(error)),
            ),
            None if !footer::is_possible() => {}
            None if call.gist.is_empty() => terminal::aside(&format!("✓ {title}")),
            None => terminal::aside(&format!("✓ {title} · {}", call.gist)),
        }
    }

    /// For a call that has more to show before it ends.
    pub fn announce(&mut self, run_id: &str) {
        let unannounced = |call: &&mut Running| call.run_id == run_id && !call.is_announced;
        if let Some(call) = self.running.iter_mut().find(unannounced) {
            call.is_announced = true;
            terminal::aside(&format!("> {}", call.title));
        }
    }

    pub fn print(&mut self, piece: &CommandOutput) {
        self.announce(&piece.run_id);
        self.printed.add(&piece.output);
    }

    /// The title of the earliest that has not ended.
    pub fn awaited(&self) -> Option<&str> {
        self.running.first().map(|call| call.title.as_str())
    }
}
