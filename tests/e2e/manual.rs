//! The manual's worked examples do what they say. Each line that starts with `#>` must be printed,
//! in order.

use std::fs;

use odinn_tests::{
    Home, program,
    provider::{Provider, say},
};

fn run_example(page: &str) {
    let page =
        fs::read_to_string(format!("{}/../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let scripts = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let script: String = scripts.filter(|script| script.contains("\n#> ")).collect();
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
        .args(["-ec", &script])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    let complaints = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{printed}{complaints}");
    assert!(!script.is_empty(), "{printed}{complaints}");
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
    ($($page:ident),*) => {$(
        #[test]
        fn $page() {
            run_example(&stringify!($page).replace('_', "-"));
        }
    )*};
}

examples!(
    graphs,
    proofs,
    policy_files,
    routing,
    tokens,
    capsules,
    counterfactuals,
    skills
);
