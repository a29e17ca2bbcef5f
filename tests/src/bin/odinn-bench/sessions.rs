//! Pages of sessions and messages, with a million messages stored.

use crate::measure::{self, at_most, milliseconds, percentile};

/// 9,000 sessions of 100 messages, and one of 100,000, with their messages interleaved.
const FILL: &str = "
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9001)
    INSERT INTO sessions SELECT i, 'sess_' || i, 'Session ' || i, 'project_default', '[]', 'local',
    'local', i, i, 100, 'user' FROM n;
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999999)
    INSERT INTO messages SELECT NULL, iif(i % 10 = 0, 9001, 1 + (i - i / 10) % 9000), 'msg_' || i,
    i, 'user', 'local', 'local',
        NULL, NULL, NULL, hex(randomblob(100)) FROM n";

pub fn measure() {
    let mut home = measure::home();
    home.json(&["init"]);
    home.json(&["stop"]);
    home.alter_database(FILL);
    let http = home.start();

    for (what, path) in [
        ("sessions", "/sessions"),
        ("messages", "/sessions/sess_9001"),
    ] {
        let mut samples = Vec::new();
        let mut cursor = Some(String::new());
        while let Some(from) = cursor {
            let mut reply = None;
            samples.push(milliseconds(|| {
                reply = Some(http.get(&format!("{path}?cursor={from}")))
            }));
            cursor = reply.and_then(|reply| reply.ok()["nextCursor"].as_str().map(Into::into));
        }
        assert!(samples.len() > 90);
        at_most(
            &format!("A page of 100 {what}, p95"),
            percentile(samples, 95),
            5.0,
            "ms",
        );
    }
}
