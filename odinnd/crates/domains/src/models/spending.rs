//! What models have used, by day, run and model, and the caps on a day's total.
//!
//! A call is booked at its expected size before it is sent, and corrected afterwards. So calls that
//! run side by side cannot all slip under a cap, and a crash forgets none.

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use odinn_core::{
    clock::Time,
    config::Section,
    error::{Context, Error, Kind, Result},
    json::Bounded,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, SqliteConnection, SqlitePool};

use crate::models::Usage;

/// The `spending` section. Null lifts a cap.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Caps {
    daily_tokens: Option<u64>,
    pub daily_usd: Option<f64>,
    /// For jobs and schedules.
    unattended_daily_tokens: Option<u64>,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            daily_tokens: None,
            daily_usd: None,
            unattended_daily_tokens: Some(1_000_000),
        }
    }
}

impl Section for Caps {
    const KEY: &str = "spending";

    fn check(&self) -> Result<()> {
        match self.daily_usd {
            Some(..0.0) => Err(Error::invalid_field(
                "spending.dailyUsd",
                "it cannot be negative",
            )),
            _ => Ok(()),
        }
    }
}

/// The row that a call is added to.
#[derive(Clone)]
pub struct Account {
    pub day: String,
    pub run_id: String,
    pub model: String,
    pub unattended: bool,
}

/// In the machine's time zone.
pub fn day_of(time: Time) -> String {
    Timestamp::from_millisecond(time.0)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
        .date()
        .to_string()
}

#[derive(FromRow)]
struct Today {
    tokens: f64,
    unattended_tokens: f64,
    usd: f64,
    /// These two are the means of this model's calls.
    usual_tokens: f64,
    usual_usd: f64,
}

impl Account {
    /// Books a call whose prompt is `estimate`, unless it would probably pass a cap. Gives what it
    /// booked.
    pub async fn reserve(
        &self,
        db: &mut SqliteConnection,
        caps: Caps,
        estimate: Usage,
    ) -> Result<Usage> {
        let today = sqlx::query_as::<_, Today>(
            "SELECT total(tokens) AS tokens, total(tokens * unattended) AS unattended_tokens,
             total(usd) AS usd,
                 total(tokens * (model = ?2)) / max(total(calls * (model = ?2)), 1) AS usual_tokens,
                 total(usd * (model = ?2)) / max(total(calls * (model = ?2)), 1) AS usual_usd
             FROM (SELECT *, input_tokens + output_tokens AS tokens FROM usage WHERE day = ?1)",
        )
        .bind(&self.day)
        .bind(&self.model)
        .fetch_one(&mut *db)
        .await?;
        let tokens = today.usual_tokens.max(estimate.input_tokens as f64);
        let usd = today.usual_usd.max(estimate.cost_usd.unwrap_or(0.0));
        let unattended_cap = caps.unattended_daily_tokens.filter(|_| self.unattended);
        for (name, cap, spent, expected) in [
            ("dailyUsd", caps.daily_usd, today.usd, usd),
            (
                "dailyTokens",
                caps.daily_tokens.map(|cap| cap as f64),
                today.tokens,
                tokens,
            ),
            (
                "unattendedDailyTokens",
                unattended_cap.map(|cap| cap as f64),
                today.unattended_tokens,
                tokens,
            ),
        ] {
            if let Some(cap) = cap.filter(|cap| spent + expected > cap + 1e-9) {
                let spent = (spent * 1e4).round() / 1e4;
                let cause = format!(
                    "this call would pass spending.{name}, which is {cap}; {spent} is used today"
                );
                return Err(Error::new(Kind::Policy, cause)
                    .hint("Wait until tomorrow, or raise it with `odinn config set`."));
            }
        }
        let output_tokens = tokens as u64 - estimate.input_tokens;
        let booked = Usage {
            output_tokens,
            cost_usd: Some(usd),
            ..estimate
        };
        self.replace(db, None, Some(booked)).await.map(|()| booked)
    }

    /// Takes one call out, and puts another in.
    pub async fn replace(
        &self,
        db: &mut SqliteConnection,
        old: Option<Usage>,
        new: Option<Usage>,
    ) -> Result<()> {
        let [old, new] = [old, new].map(|usage| match usage {
            Some(Usage {
                input_tokens,
                output_tokens,
                cost_usd,
            }) => (
                [
                    1,
                    cost_usd.is_none().into(),
                    input_tokens as i64,
                    output_tokens as i64,
                ],
                cost_usd.unwrap_or(0.0),
            ),
            None => ([0; 4], 0.0),
        });
        let add = sqlx::query(
            "INSERT INTO usage (day, run_id, model, unattended, calls, unpriced_calls, input_tokens,
                 output_tokens, usd)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                 calls = calls + excluded.calls,
                 unpriced_calls = unpriced_calls + excluded.unpriced_calls,
                 input_tokens = input_tokens + excluded.input_tokens,
                 output_tokens = output_tokens + excluded.output_tokens,
                 usd = round(usd + excluded.usd, 10)",
        )
            .bind(&self.day)
            .bind(&self.run_id)
            .bind(&self.model)
            .bind(self.unattended);
        let add = new
            .0
            .iter()
            .zip(old.0)
            .fold(add, |add, (new, old)| add.bind(new - old));
        add.bind(new.1 - old.1).execute(db).await?;
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Period {
    /// How many days, today included.
    #[serde(default)]
    days: Bounded<1, 3660, 30>,
    /// This run alone.
    run_id: Option<String>,
    /// This session's turns alone.
    session_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Spending")]
pub struct Report {
    today: Sum,
    caps: Caps,
    /// Latest first.
    days: Vec<Sum>,
    /// Most tokens first.
    models: Vec<Sum>,
    /// The 50 that used the most tokens.
    runs: Vec<Sum>,
}

#[derive(Clone, Default, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SpendingSum")]
struct Sum {
    #[sqlx(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    day: Option<String>,
    #[sqlx(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[sqlx(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    calls: i64,
    input_tokens: i64,
    output_tokens: i64,
    total_tokens: i64,
    cost_usd: f64,
    /// Calls that `costUsd` leaves out, as their model has no price.
    unpriced_calls: i64,
}

impl Report {
    pub async fn of(
        readers: &SqlitePool,
        caps: Caps,
        now: Time,
        Period {
            days,
            run_id,
            session_id,
        }: Period,
    ) -> Result<Self> {
        let today = day_of(now);
        let date: jiff::civil::Date = today.parse().context("read today's date")?;
        let first = date
            .saturating_sub((days.get() as i64 - 1).days())
            .to_string();
        let sums = async |group: &str, order: &str| {
            sqlx::query_as::<_, Sum>(AssertSqlSafe(format!(
                "SELECT {group}, sum(calls) AS calls, sum(input_tokens) AS input_tokens,
                 sum(output_tokens) AS output_tokens,
                     sum(input_tokens + output_tokens) AS total_tokens,
                     round(sum(usd), 8) AS cost_usd,
                     sum(unpriced_calls) AS unpriced_calls
                 FROM usage WHERE day >= ?1 AND calls > 0 AND (?2 IS NULL OR run_id = ?2)
                     AND (?3 IS NULL OR run_id IN (SELECT run_id FROM sessions
                         CROSS JOIN exchanges ON session_seq = seq WHERE id = ?3))
                 GROUP BY {group} ORDER BY {order}"
            )))
            .bind(&first)
            .bind(&run_id)
            .bind(&session_id)
            .fetch_all(readers)
            .await
        };
        let days = sums("day", "day DESC").await?;
        let models = sums("model", "total_tokens DESC").await?;
        let runs = sums("run_id", "total_tokens DESC LIMIT 50").await?;
        let unspent = Sum {
            day: Some(today),
            ..Sum::default()
        };
        let today = days
            .iter()
            .find(|sum| sum.day == unspent.day)
            .cloned()
            .unwrap_or(unspent);
        Ok(Self {
            today,
            caps,
            days,
            models,
            runs,
        })
    }
}
