//! Kills the real daemon at random moments under a mixed load, and checks every promise after each
//! restart.

mod check;
mod load;
mod rig;

use std::{thread, time::Duration};

use self::load::{Kind, Sent, approve};
pub use self::{
    load::Load,
    rig::{Needs, Rig},
};
use crate::Home;

/// Each check verifies the whole audit, so a state folder serves for only so many kills.
const KILLS_PER_STATE: usize = 25;
const SENDERS: usize = 6;

#[derive(Debug, Default)]
pub struct Tally {
    pub kills: usize,
    /// Jobs, runs and reminders that were sent, and those of them that were acknowledged.
    pub sent: usize,
    pub acknowledged: usize,
    /// Reads that a kill cut short and that ran again.
    pub retried: usize,
    /// Work with an effect that a kill cut short.
    pub for_review: usize,
    /// Changes that a start had to take back, and containers that it had to look for.
    pub rolled_back: usize,
    pub reconciled: usize,
    /// Notices that a target got twice, since a kill came before its reply was recorded.
    pub repeated: usize,
    /// Requests for the summary of a chat.
    pub summaries: usize,
}

pub fn run(kills: usize, seed: u64, needs: Needs<'_>) -> Tally {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tally = Tally::default();
    while tally.kills < kills {
        let mut rig = Rig::new(Home::default(), needs);
        for _ in 0..KILLS_PER_STATE.min(kills - tally.kills) {
            let load = rig.load();
            let sent = load_and_kill(&mut rig, &load, &mut random);
            rig.start_again();
            rig.check(&load, &sent, &mut tally);
            rig.assert_audit_is_valid();
            tally.kills += 1;
        }
        let count = |kind| {
            let events = rig.home.json(&["audit", "--type", kind]);
            events.as_array().map_or(0, Vec::len)
        };
        tally.rolled_back += count("change.rolled_back");
        tally.reconciled += count("sandbox.reconciled");
    }
    tally
}

fn load_and_kill(rig: &mut Rig<'_>, load: &Load, random: &mut fastrand::Rng) -> Vec<Sent> {
    let mut sent = Vec::new();
    thread::scope(|threads| {
        if rig.needs.engine.is_some() {
            // A command outlasts the load, so it gets a head start.
            sent.push(load.send(Kind::Command, random));
            threads.spawn(|| while approve(&load.http, |tool| tool == "process.exec").is_some() {});
            thread::sleep(Duration::from_millis(random.u64(..300)));
        }
        let senders = [(); SENDERS]
            .map(|()| random.fork())
            .map(|random| threads.spawn(|| send_until_killed(load, random)));
        threads.spawn(|| while approve(&load.http, |tool| tool != "process.exec").is_some() {});
        thread::sleep(Duration::from_micros(random.u64(..250_000)));
        rig.home.kill();
        for sender in senders {
            sent.extend(sender.join().expect("a sender"));
        }
    });
    sent
}

fn send_until_killed(load: &Load, mut random: fastrand::Rng) -> Vec<Sent> {
    let mut sent: Vec<Sent> = Vec::new();
    while sent.last().is_none_or(|last| last.acknowledged) {
        // Or the queue would grow, and most kills would find its work not yet begun.
        thread::sleep(Duration::from_millis(random.u64(..40)));
        sent.push(load.send_any(&mut random));
    }
    sent
}
