//! The time that a run has worked. Time spent waiting for the operator is not the run's.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

#[derive(Clone)]
pub struct Stopwatch(watch::Sender<Reading>);

#[derive(Clone, Copy)]
struct Reading {
    /// Up to `since`.
    counted: Duration,
    since: Instant,
    holds: usize,
}

/// The stopwatch stands still while any of these lives.
pub struct Hold(Stopwatch);

impl Reading {
    fn elapsed(self) -> Duration {
        match self.holds {
            0 => self.counted + self.since.elapsed(),
            _ => self.counted,
        }
    }
}

impl Stopwatch {
    pub fn start() -> Self {
        Self(watch::Sender::new(Reading {
            counted: Duration::ZERO,
            since: Instant::now(),
            holds: 0,
        }))
    }

    pub fn elapsed(&self) -> Duration {
        self.0.borrow().elapsed()
    }

    pub fn hold(&self) -> Hold {
        self.change_holds(|holds| holds + 1);
        Hold(self.clone())
    }

    /// Returns once it shows `limit`.
    pub async fn reaches(&self, limit: Duration) {
        loop {
            self.until_running().await;
            match limit.checked_sub(self.elapsed()) {
                Some(left) if !left.is_zero() => tokio::time::sleep(left).await,
                _ => return,
            }
        }
    }

    pub async fn until_held(&self) {
        let mut readings = self.0.subscribe();
        readings.wait_for(|reading| reading.holds > 0).await.ok();
    }

    pub async fn until_running(&self) {
        let mut readings = self.0.subscribe();
        readings.wait_for(|reading| reading.holds == 0).await.ok();
    }

    fn change_holds(&self, change: fn(usize) -> usize) {
        self.0.send_modify(|reading| {
            *reading = Reading {
                counted: reading.elapsed(),
                since: Instant::now(),
                holds: change(reading.holds),
            }
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.change_holds(|holds| holds - 1);
    }
}
