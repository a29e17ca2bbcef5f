//! Nothing that a release has offered to programs goes away.

use std::{fs, path::Path};

use odinn_tests::interface;

#[test]
fn all_that_each_release_offered_is_still_there() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let offered = interface::of(&tests.join(".."));
    let releases: Vec<_> = fs::read_dir(tests.join("fixtures/interfaces"))
        .unwrap()
        .collect();
    assert!(!releases.is_empty());
    for release in releases {
        let path = release.unwrap().path();
        let promised = fs::read_to_string(&path).unwrap();
        assert!(promised.lines().count() > 1000, "{path:?} is cut short");
        let gone: Vec<_> = promised
            .lines()
            .filter(|line| !offered.contains(*line))
            .collect();
        assert!(gone.is_empty(), "gone since {path:?}: {gone:#?}");
    }
}
