//! The scripted provider, for tests in other languages.
//!
//! It prints its address. Each line on stdin is a new script, such as `[{"say": "Hi"}]`, and is
//! answered once it is in force. A list in it is one reply with several calls.

use odinn_tests::provider::{self, Provider, Step};
use serde_json::Value;

fn step(step: &Value) -> Step {
    if let Some(calls) = step.as_array() {
        let named = |call: &Value| {
            (
                call["call"].as_str().unwrap_or_default().into(),
                call["input"].to_string(),
            )
        };
        return Step::Call(calls.iter().map(named).collect());
    }
    match (
        step["say"].as_str(),
        step["call"].as_str(),
        step["stall"].as_str(),
    ) {
        (Some(text), ..) => provider::say(text),
        (_, Some(tool), _) => provider::call(tool, step["input"].clone()),
        (.., Some(text)) => Step::Stall(text.into()),
        _ => Step::Refuse(401, step["refuse"].clone()),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Provider::start();
    println!("{}", provider.url);
    for line in std::io::stdin().lines() {
        provider.play(serde_json::from_str::<Vec<Value>>(&line?)?.iter().map(step));
        println!("ready");
    }
    Ok(())
}
