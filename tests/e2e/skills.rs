use odinn_tests::provider::{Provider, call, say};
use serde_json::json;

use crate::assert_mentions;

#[test]
fn a_skill_is_named_once_enabled_loaded_on_demand_and_grants_nothing() {
    let (home, http, provider) = Provider::serving();
    let text = "\u{feff}---\r\nname: release\r\ndescription: >\r\n  Cuts a\r\n  release\r\nallowed-tools: workspace.mutate\r\n---\r\nBump the version.\r\n";
    home.write("release/SKILL.md", text);
    home.write("release/references/steps.md", "Tag it.");
    assert_eq!(
        home.json(&["skill", "add", "release"])["skill"]["enabled"],
        false
    );
    provider.play([say("Hi")]);
    http.output("agent.run", json!({"prompt": "Hi"}));
    assert!(!provider.last().to_string().contains("Cuts a release"));

    home.json(&["skill", "enable", "release"]);
    provider.play([
        call("skill.load", json!({"name": "release"})),
        call(
            "skill.load",
            json!({"name": "release", "file": "references/steps.md"}),
        ),
        call(
            "workspace.mutate",
            json!({"operation": "mkdir", "path": "dist"}),
        ),
    ]);
    assert_eq!(
        http.run("agent.run", json!({"prompt": "Release"})).ok()["pendingApproval"]["tool"],
        "workspace.mutate"
    );
    let first = provider.received()[0].body.to_string();
    assert!(first.contains("release: Cuts a release"));
    assert!(!first.contains("Bump"));
    assert_eq!(
        Vec::from_iter(
            provider.results().iter().map(|result| result
                .as_str()
                .unwrap()
                .lines()
                .next()
                .unwrap()
                .to_owned())
        ),
        ["Bump the version.", "Tag it."]
    );

    home.json(&["skill", "add", "release/SKILL.md"]);
    http.run("skill.load", json!({"name": "release"}))
        .refused(404);
    home.json(&["skill", "remove", "release"]);
    assert_eq!(home.json(&["skill", "list"])["skills"], json!([]));
    home.write(
        "loose.md",
        "---\nname: loose\ndescription: Use when: issue #12\n  is open\nargument-hint: [a] [b]\n---\nText",
    );
    assert_eq!(
        home.json(&["skill", "add", "loose.md"])["skill"]["description"],
        "Use when: issue #12 is open"
    );
    home.write("release/logo.png", b"\x89PNG");
    assert_eq!(
        home.json(&["skill", "add", "release"])["leftOut"],
        json!(["logo.png"])
    );
    home.write("bad.md", "---\nname: bad\n---\nText");
    assert_mentions(home.fails(&["skill", "add", "bad.md"]), "description");
}
