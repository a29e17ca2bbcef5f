//! The manual's worked examples do what they say. Each line that starts with `#>` must be printed,
//! in order.

use std::fs;

use odinn_tests::{
    Home, program,
    provider::{Provider, say},
};

/// The one under this heading.
fn run_example(page: &str, heading: &str) {
    let page =
        fs::read_to_string(format!("{}/../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    let (_, rest) = section.split_once("```sh\n").unwrap();
    let (script, _) = rest.split_once("```").unwrap();
    let home = Home::default();
    let provider = Provider::start();
    provider.add_to(&home, "local", &[]);
    provider.always(say("Done"));

    let path = format!(
        "{}:{}",
        program("odinn").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let ran = home
        .command("bash")
        .env("PATH", path)
        .args(["-ec", script])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    let complaints = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{printed}{complaints}");
    assert!(script.contains("\n#> "), "{script}");
    let mut lines = printed.lines();
    for expected in script.lines().filter_map(|line| line.strip_prefix("#> ")) {
        assert!(
            lines.any(|line| line == expected),
            "no {expected} in {printed}{complaints}"
        );
    }
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

macro_rules! examples {
    ($($name:ident: $page:literal, $heading:literal;)*) => {$(
        #[test]
        fn $name() {
            run_example($page, $heading);
        }
    )*};
}

examples! {
    graphs: "modules", "Graphs";
    proofs: "modules", "Proofs";
    routing: "modules", "Routing";
    tokens: "modules", "Tokens";
    capsules: "modules", "Capsules";
    counterfactuals: "modules", "Counterfactuals";
    policy_files: "configuration", "Policy";
    skills: "mcp", "Skills";
}
