//! Notices in words. A notice's row only points at its subject, so one whose subject has been
//! settled or erased has nothing to say.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, TryStreamExt, stream};
use jiff::tz::TimeZone;
use odinn_core::{
    audit::RunStatus,
    clock::Time,
    error::{Error, Kind, Result},
    text::visible,
};
use odinn_proto::replies::{Notice, NoticeKind, NoticePage, Origin};
use sqlx::FromRow;

use crate::{
    approvals::origin,
    cron::{moment, reminder},
    runs::Executor,
};

const PAGE_SIZE: u32 = 100;
const MAX_PAGE_BYTES: usize = 1 << 20;

/// Whoever follows the notices looks no more often than this, however busy the audit is.
pub const PACE: Duration = Duration::from_millis(20);

#[derive(FromRow)]
struct NoticeRow {
    seq: i64,
    at: Time,
    kind: NoticeKind,
    subject: String,
    due_at: Option<Time>,
    told: Option<String>,
    /// These two are those of its message.
    content: Option<String>,
    session_id: Option<String>,
    is_read: bool,
}

struct Words {
    title: String,
    text: String,
}

impl Executor {
    /// Looks at up to `limit` of those after `seq`.
    pub async fn notices_after(&self, seq: i64, limit: Option<u32>) -> Result<NoticePage> {
        self.notice_page(seq, limit.unwrap_or(PAGE_SIZE).min(PAGE_SIZE), 0)
            .await
    }

    /// Those that still wait for the owner, and then each new one, for ever.
    pub fn follow_notices(self: &Arc<Self>) -> impl Stream<Item = Result<Notice>> + Send + use<> {
        let next_page = |(executor, place): (Arc<Self>, Option<(i64, i64)>)| async move {
            let mut commits = executor.audit.commits();
            let (after, last_old) = match place {
                Some(place) => place,
                None => (0, executor.latest_notice().await?),
            };
            loop {
                let page = executor.notice_page(after, PAGE_SIZE, last_old).await?;
                if page.next_after > after {
                    let notices = stream::iter(page.notices.into_iter().map(Ok));
                    let place = Some((page.next_after, last_old));
                    return Ok::<_, Error>(Some((notices, (executor, place))));
                }
                tokio::time::sleep(PACE).await;
                commits
                    .changed()
                    .await
                    .map_err(|_| Error::shutting_down())?;
            }
        };
        stream::try_unfold((self.clone(), None), next_page).try_flatten()
    }

    async fn latest_notice(&self) -> Result<i64> {
        let latest = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM notices");
        Ok(latest.fetch_one(&self.readers).await?)
    }

    /// Up to `last_old`, what has been read is left out too.
    async fn notice_page(&self, after: i64, limit: u32, last_old: i64) -> Result<NoticePage> {
        let mut page = NoticePage {
            notices: Vec::new(),
            next_after: after,
            latest_seq: self.latest_notice().await?,
        };
        let mut bytes = 0;
        for _ in 0..limit {
            if page.next_after >= page.latest_seq || bytes > MAX_PAGE_BYTES {
                break;
            }
            let Some(row) = self.notice_row_after(page.next_after).await? else {
                break;
            };
            page.next_after = row.seq;
            if !(row.is_read && row.seq <= last_old)
                && let Some(notice) = self.in_words(row).await?
            {
                bytes += notice.text.len();
                page.notices.push(notice);
            }
        }
        Ok(page)
    }

    async fn notice_row_after(&self, seq: i64) -> Result<Option<NoticeRow>> {
        let row = sqlx::query_as(
            "SELECT notices.*, content, sessions.id AS session_id,
                 content IS NOT NULL AND message_seq NOT IN (SELECT message_seq FROM unread) AS is_read
             FROM notices LEFT JOIN messages ON messages.seq = message_seq
             LEFT JOIN sessions ON sessions.seq = session_seq
             WHERE notices.seq > ? ORDER BY notices.seq LIMIT 1",
        );
        Ok(row.bind(seq).fetch_optional(&self.readers).await?)
    }

    async fn in_words(&self, row: NoticeRow) -> Result<Option<Notice>> {
        let words = match (row.kind, row.content) {
            (NoticeKind::Question, _) => self.question_in_words(&row.subject).await?,
            (NoticeKind::Paused, _) => self.pause_in_words(&row.subject).await?,
            (NoticeKind::Review, _) => self.review_in_words(&row.subject).await?,
            (_, None) => None,
            (NoticeKind::Reminder, Some(content)) => Some(Words {
                title: if row.due_at.is_some() {
                    "Late reminder"
                } else {
                    "Reminder"
                }
                .into(),
                text: content
                    .strip_prefix(reminder::HEADING)
                    .unwrap_or(&content)
                    .into(),
            }),
            (_, Some(text)) => Some(Words {
                title: name_of(&self.origin_of(&row.subject).await?)
                    .unwrap_or("Answer")
                    .into(),
                text,
            }),
        };
        let redactor = self.secrets.redactor();
        Ok(words.map(|Words { title, text }| Notice {
            seq: row.seq,
            at: row.at,
            kind: row.kind,
            title: visible::line(&redactor.redact_content(&title)),
            text: redactor.redact_content(&text).into_owned(),
            subject: row.subject,
            session_id: row.session_id,
            told: row.told,
            due_at: row.due_at,
        }))
    }

    /// It does not show the call, so it gives no way to approve it unseen.
    async fn question_in_words(&self, approval_id: &str) -> Result<Option<Words>> {
        let approval = match self.pending_approval(approval_id).await {
            Ok(approval) => approval,
            Err(passing) if passing.kind == Kind::Unavailable => return Err(passing),
            Err(_) => return Ok(None),
        };
        let until = moment::in_words(Time(approval.expires_at), &TimeZone::system());
        let more = match approval.grounds.together.len() {
            0 | 1 => String::new(),
            count => format!(", as the first of {count} calls"),
        };
        Ok(Some(Words {
            title: titled("Approval needed", &approval.origin),
            text: format!(
                "{}{more}.\nSee it in the console's inbox, or with `odinn approvals`. It waits until {until}.",
                approval.shown.summary.trim_end_matches('.')
            ),
        }))
    }

    async fn pause_in_words(&self, id: &str) -> Result<Option<Words>> {
        let paused = sqlx::query_as::<_, (String, String)>(
            "SELECT name, last_error FROM schedules WHERE id = ? AND NOT enabled AND failures > 0",
        );
        let paused = paused.bind(id).fetch_optional(&self.readers).await?;
        Ok(paused.map(|(name, cause)| Words {
            title: format!("Schedule paused: {name}"),
            text: format!("It failed: {cause}.\nMend that, then resume it in the console, or with `odinn cron edit {id}`."),
        }))
    }

    async fn review_in_words(&self, run_id: &str) -> Result<Option<Words>> {
        let run = self.audit.find_run(run_id).await?.map(|run| run.summary);
        let Some(run) = run.filter(|run| run.status == RunStatus::NeedsReview) else {
            return Ok(None);
        };
        Ok(Some(Words {
            title: titled("Needs review", &self.origin_of(run_id).await?),
            text: format!(
                "{}: {}.\nSee it in the console's inbox, or with `odinn show {run_id}`.",
                run.tool,
                run.message.as_deref().unwrap_or("its outcome is unknown")
            ),
        }))
    }

    async fn origin_of(&self, run_id: &str) -> Result<Origin> {
        origin::of(&mut *self.readers.acquire().await?, run_id).await
    }
}

fn name_of(origin: &Origin) -> Option<&str> {
    let named = origin.schedule.as_ref().or(origin.session.as_ref())?;
    Some(&named.name)
}

fn titled(heading: &str, origin: &Origin) -> String {
    name_of(origin).map_or(heading.into(), |name| format!("{heading}: {name}"))
}
