use std::path::Path;

/// Compares a generated page of the manual with `expected`, or rewrites it under
/// `ODINN_UPDATE_DOCS=1`.
#[track_caller]
pub fn assert_current(page: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../docs")
        .join(page);
    if std::env::var_os("ODINN_UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).expect("write the page");
    }
    let current = std::fs::read_to_string(&path).is_ok_and(|actual| actual == expected);
    assert!(
        current,
        "docs/{page} is out of date; run the tests with ODINN_UPDATE_DOCS=1"
    );
}
