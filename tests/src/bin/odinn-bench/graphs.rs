//! What a graph adds to the time that its models take.

use odinn_tests::{
    graph,
    provider::{Provider, say},
    wait_for,
};

use crate::measure::{self, at_most, milliseconds, percentile};

type Nodes = [(&'static str, &'static [&'static str]); 8];

const CHAIN: Nodes = [
    ("a", &[]),
    ("b", &["a"]),
    ("c", &["b"]),
    ("d", &["c"]),
    ("e", &["d"]),
    ("f", &["e"]),
    ("g", &["f"]),
    ("h", &["g"]),
];
const DIAMOND: Nodes = [
    ("a", &[]),
    ("b", &["a"]),
    ("c", &["a"]),
    ("d", &["a"]),
    ("e", &["b"]),
    ("f", &["c"]),
    ("g", &["d"]),
    ("h", &["e", "f", "g"]),
];

/// The provider answers at once, and its time is not subtracted.
pub fn measure() {
    let mut home = measure::home();
    let provider = Provider::start();
    let http = home.start();
    provider.add_to(&home, "local", &[]);
    provider.always(say("Done"));
    home.json(&["config", "set", "runtime.enableAgentGraphs", "true"]);
    for (name, shape, nodes) in [
        ("chain", "in one chain", CHAIN),
        ("diamond", "four deep", DIAMOND),
    ] {
        let run = |round| {
            let id = format!("{name}-{round}");
            milliseconds(|| {
                http.post("/jobs", graph::job(&id, &nodes));
                wait_for("the graph", || {
                    (http.get(&format!("/jobs/{id}/result")).status == 200).then_some(())
                });
            })
        };
        at_most(
            &format!("A graph of eight nodes, {shape}"),
            percentile((0..61).map(run).collect(), 50),
            30.0,
            "ms",
        );
    }
}
