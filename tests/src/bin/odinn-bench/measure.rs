use std::{
    process::{Command, Stdio},
    time::Instant,
};

use odinn_tests::{Client, Home, program};

const CONNECTIONS: usize = 32;

/// Beside the build, since the temporary folder may be in memory, where a sync costs nothing.
pub fn home() -> Home {
    Home::within(program("odinnd").parent().expect("the build folder"))
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1000.0
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

/// The median milliseconds of each. They take turns, so that a slow moment hits all alike.
pub fn medians<const N: usize>(rounds: usize, mut rivals: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (rival, samples) in rivals.iter_mut().zip(&mut samples) {
            samples.push(milliseconds(rival));
        }
    }
    samples.map(|samples| percentile(samples, 50))
}

/// Runs a whole process and drops its output.
pub fn run(command: &mut Command) {
    let name = command.get_program().to_owned();
    // Some programs stop early when they see that their output goes to /dev/null.
    let ran = command
        .stderr(Stdio::inherit())
        .output()
        .unwrap_or_else(|error| panic!("{}: {error}", name.display()));
    assert!(ran.status.success(), "{} failed", name.display());
}

/// `met` is `None` for a figure that has no target.
pub fn row(measure: &str, ours: String, peer: String, target: &str, met: impl Into<Option<bool>>) {
    let met = met.into().map_or("", |met| if met { "yes" } else { "no" });
    println!("| {measure} | {ours} | {peer} | {target} | {met} |");
}

pub fn against(measure: &str, ours: f64, peer_name: &str, peer: f64, allowed_ratio: f64) {
    let figure = format!("{ours:.2} ms ({:.2}×)", ours / peer);
    row(
        measure,
        figure,
        format!("{peer_name}: {peer:.2} ms"),
        &format!("≤ {allowed_ratio}×"),
        ours <= peer * allowed_ratio,
    );
}

pub fn at_most(measure: &str, ours: f64, limit: f64, unit: &str) {
    row(
        measure,
        format!("{ours:.1} {unit}"),
        String::new(),
        &format!("≤ {limit} {unit}"),
        ours <= limit,
    );
}

pub fn at_least(measure: &str, ours: f64, floor: f64, digits: usize) {
    row(
        measure,
        format!("{ours:.digits$}"),
        String::new(),
        &format!("≥ {floor}"),
        ours >= floor,
    );
}

/// Calls `send` with each number below `count`, over 32 connections.
pub fn flood(home: &Home, port: u16, count: usize, send: impl Fn(&Client, usize) + Sync) {
    std::thread::scope(|threads| {
        for first in 0..CONNECTIONS {
            let own = home.client(port);
            let send = &send;
            threads.spawn(move || {
                (first..count)
                    .step_by(CONNECTIONS)
                    .for_each(|number| send(&own, number))
            });
        }
    });
}
