//! A module imports only from its own floor and those below, and never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| source(&entry.path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap_or_default(),
    }
}

#[test]
fn imports_point_down_and_protocols_stay_at_the_doors() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = source(&src.join("lib"));
    let declared = Regex::new(r"mod (\w+);").unwrap();
    let floors: BTreeMap<&str, usize> = (lib.split("// Floor").skip(1).enumerate())
        .flat_map(|(floor, text)| {
            declared.captures_iter(text).map(move |found| (found.extract::<1>().1[0], floor))
        })
        .collect();
    assert!(floors.len() > 20);

    let import = Regex::new(r"\bcrate::(\w+|\{[^}]*)").unwrap();
    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (&module, &floor) in &floors {
        let text = source(&src.join(module));
        let used = import.captures_iter(&text).flat_map(|found| found.extract::<1>().1[0].split(['{', ',']));
        for (&other, &other_floor) in used.filter_map(|name| floors.get_key_value(name.trim())) {
            assert!(other_floor <= floor, "{module} imports {other}, which is above it");
            imports.entry(module).or_default().extend((other != module).then_some(other));
        }
        assert!(module == "http" || !text.contains("axum::"), "{module} names axum");
        assert!(module == "rpc" || !text.contains("tonic::"), "{module} names tonic");
    }
    while let Some(leaf) = (imports.iter())
        .find_map(|(&module, used)| used.iter().all(|other| !imports.contains_key(other)).then_some(module))
    {
        imports.remove(leaf);
    }
    assert!(imports.is_empty(), "there is a circle among {imports:?}");
}
