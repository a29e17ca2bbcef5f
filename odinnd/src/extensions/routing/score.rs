//! From what was observed of each model to a ranking. No I/O.

use schemars::JsonSchema;
use serde::Serialize;
use sqlx::FromRow;

/// One model's means, in one class of task.
#[derive(Clone, Default, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ModelStats")]
pub struct Stats {
    pub provider_id: String,
    pub model_id: String,
    pub observations: u32,
    verified: f64,
    partially_verified: f64,
    /// The share without tool errors.
    reliability: f64,
    /// In milliseconds.
    duration: f64,
    /// In US dollars, if any call had a price.
    cost: Option<f64>,
    /// The share without policy violations.
    compliance: f64,
    rollback_free: f64,
    #[sqlx(skip)]
    score: f64,
    #[sqlx(skip)]
    uncertainty_penalty: f64,
}

impl Stats {
    pub fn id(&self) -> String {
        format!("{}:{}", self.provider_id, self.model_id)
    }

    pub fn adjusted(&self) -> f64 {
        self.score - self.uncertainty_penalty
    }
}

/// Best first. Time and cost count against the worst among `all`.
pub fn rank(mut all: Vec<Stats>) -> Vec<Stats> {
    let slowest = all.iter().map(|stats| stats.duration).fold(0.0, f64::max);
    let dearest = all
        .iter()
        .filter_map(|stats| stats.cost)
        .fold(0.0, f64::max);
    let saving = |own: f64, worst: f64| if worst > 0.0 { 1.0 - own / worst } else { 1.0 };
    for stats in &mut all {
        let thrift =
            saving(stats.duration, slowest) + stats.cost.map_or(0.0, |cost| saving(cost, dearest));
        stats.score = 0.35 * stats.verified
            + 0.15 * stats.reliability
            + 0.10 * (stats.partially_verified + stats.compliance + stats.rollback_free + thrift);
        stats.uncertainty_penalty = 0.25 / f64::from(stats.observations).sqrt();
    }
    all.sort_by(|a, b| b.adjusted().total_cmp(&a.adjusted()));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lucky_call_does_not_beat_a_long_record() {
        let sound = Stats {
            reliability: 1.0,
            compliance: 1.0,
            rollback_free: 1.0,
            ..Stats::default()
        };
        let lucky = Stats {
            observations: 1,
            verified: 1.0,
            duration: 100.0,
            ..sound.clone()
        };
        let steady = Stats {
            observations: 100,
            verified: 0.6,
            duration: 50.0,
            cost: Some(0.0),
            ..sound
        };
        let ranked = rank(vec![lucky, steady]);
        let hundredths =
            |stats: &Stats| [stats.score, stats.uncertainty_penalty].map(|x| (x * 1000.0).round());
        assert_eq!(
            [hundredths(&ranked[0]), hundredths(&ranked[1])],
            [[710.0, 25.0], [700.0, 250.0]]
        );
    }
}
