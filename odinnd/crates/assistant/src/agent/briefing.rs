//! What a scheduled run is told: that it may say nothing, and what it said the last time.

use jiff::tz::TimeZone;
use odinn_core::{clock::Time, error::Result, text};
use odinn_domains::records::owners;
use odinn_engine::{
    cron::moment,
    runs::{Call, Exposure, ScheduleRef},
};

use super::thread;

const SILENCE: &str = "NO_REPLY";

pub struct Briefing {
    pub words: String,
    /// That of the runs which the last answer came of.
    pub exposure: Exposure,
}

/// Models like to dress the word up.
pub fn is_silent(answer: &str) -> bool {
    let bare = answer.trim_matches(|mark: char| mark.is_whitespace() || "*_`'\".".contains(mark));
    bare.is_empty() || bare.eq_ignore_ascii_case(SILENCE)
}

impl Briefing {
    /// `room` is for the last answer.
    pub async fn of(call: &Call, schedule: &ScheduleRef, room: usize) -> Result<Self> {
        let mut briefing = Self {
            words: format!(
                "This is a scheduled run: do now what follows. If there is nothing that the owner \
                 wants to hear of, answer only {SILENCE}, and they are not disturbed."
            ),
            exposure: Exposure::NONE,
        };
        let db = &mut *call.executor.readers.acquire().await?;
        let session_id = owners::owned_by(db, &schedule.owner()).await?;
        let Some(session_id) = session_id.filter(|_| schedule.shows_last_answer) else {
            return Ok(briefing);
        };
        let last = sqlx::query_as::<_, (Time, String)>(
            "SELECT at, content FROM messages
             WHERE session_seq = (SELECT seq FROM sessions WHERE id = ?) AND role = 'assistant'
             ORDER BY seq DESC LIMIT 1",
        );
        if let Some((at, answer)) = last.bind(&session_id).fetch_optional(&mut *db).await? {
            let start = text::first_bytes(&answer, room);
            let rest = match answer.len() - start.len() {
                0 => String::new(),
                more => format!("\n[{more} more bytes are not shown. session_search finds them.]"),
            };
            let when = moment::in_words(at, &TimeZone::system());
            briefing.words += &format!("\nYour last answer, on {when}, was:\n{start}{rest}");
            briefing.exposure = thread::exposure_of(db, &[&session_id]).await?;
        }
        Ok(briefing)
    }
}

#[cfg(test)]
mod tests {
    use super::is_silent;

    #[test]
    fn only_the_bare_word_is_silence() {
        for answer in [
            "",
            " \n",
            "NO_REPLY",
            "**NO_REPLY**",
            "`no_reply`.",
            "\"NO_REPLY\"\n",
        ] {
            assert!(is_silent(answer), "{answer}");
        }
        for answer in ["The build broke. NO_REPLY", "No reply", "0"] {
            assert!(!is_silent(answer), "{answer}");
        }
    }
}
