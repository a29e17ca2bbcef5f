//! `/resume`: finding an earlier chat, and going on with it.

use std::collections::HashSet;

use odinn_proto::{
    Time,
    replies::outputs::{SessionHit, SessionHits, SessionList, Transcript},
};
use serde_json::json;

use super::Room;
use crate::{
    failure::{Result, tell},
    human::words,
    keyboard::Typed,
    output, terminal,
};

const MAX_LISTED: usize = 12;
/// So many of the latest are searched by title. All are searched by what was said in them.
const MAX_TITLES: usize = 200;

impl Room<'_> {
    pub(super) async fn resume(&mut self, wanted: &str) -> Result {
        let mut wanted = wanted.to_owned();
        loop {
            let chats = self.find_chats(&wanted).await?;
            for (number, chat) in (1..).zip(&chats) {
                let when = words::relative(chat.at, Time::now());
                tell(format_args!(
                    "{number:>2}  {when:<10}  {:.60}",
                    output::excerpt(&chat.session_title)
                ));
            }
            if chats.is_empty() {
                tell("No chat was found.");
            }
            let prompt = "A number, or words to search for, or nothing to stay here: ";
            wanted = match self.keyboard.read(prompt).await? {
                Typed::Line(line) if !line.is_empty() => line,
                _ => return Ok(()),
            };
            let place = wanted
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1));
            if let Some(chat) = place.and_then(|place| chats.get(place)) {
                self.setting.session = Some(chat.session_id.clone());
                self.changing_runs.clear();
                return self.recall_session().await;
            }
        }
    }

    async fn find_chats(&self, wanted: &str) -> Result<Vec<SessionHit>> {
        let latest = json!({"recent": true, "limit": MAX_TITLES});
        let SessionList { sessions } = self.call("session.list", latest).await?;
        let titled = sessions.into_iter().filter(|session| {
            session
                .title
                .to_lowercase()
                .contains(&wanted.to_lowercase())
        });
        let mut chats = Vec::from_iter(titled.map(|session| SessionHit {
            session_id: session.id,
            session_title: session.title,
            at: session.updated_at,
        }));
        if !wanted.is_empty() {
            let SessionHits { messages } = self
                .call("session.search", json!({"query": wanted}))
                .await?;
            chats.extend(messages);
        }
        let mut seen = HashSet::new();
        chats.retain(|chat| seen.insert(chat.session_id.clone()));
        chats.truncate(MAX_LISTED);
        Ok(chats)
    }

    /// Says where the chat was left, if there is one.
    pub(super) async fn recall_session(&self) -> Result {
        let Some(id) = &self.setting.session else {
            return Ok(());
        };
        let end = json!({"sessionId": id, "limit": 2});
        let Transcript { session, messages } = self.call("session.conversation", end).await?;
        tell(format_args!(
            "Going on with \"{}\", which has {} messages.",
            session.title, session.message_count
        ));
        for said in messages.iter().rev().filter(|_| terminal::is_attended()) {
            terminal::aside(&format!(
                "{}: {}",
                said.role,
                output::excerpt(&said.content)
            ));
        }
        Ok(())
    }
}
