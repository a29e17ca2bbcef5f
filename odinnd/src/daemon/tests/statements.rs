//! Each SQL statement in the daemon's source fits the migrated database.

use std::{
    fs,
    path::{Path, PathBuf},
};

use odinn_core::store::Database;
use regex::Regex;
use sqlx::{AssertSqlSafe, Executor, SqlSafeStr};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| !path.ends_with("tests"))
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Those that are put together as the program runs are left to the tests of their features.
#[tokio::test]
async fn every_literal_statement_can_be_prepared() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&folder.path().join("odinn.db"))
        .await
        .unwrap();
    let literal = Regex::new(r#"sqlx::query\w*(?:::<[^"]*?>)?\(\s*"([^"]*)""#).unwrap();
    let daemon = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut prepared = 0;
    for path in [
        sources(&daemon.join("src")),
        sources(&daemon.join("crates")),
    ]
    .concat()
    {
        let source = fs::read_to_string(&path).unwrap();
        let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for found in literal.captures_iter(product) {
            let sql = AssertSqlSafe(found[1].to_owned()).into_sql_str();
            if let Err(error) = database.readers.prepare(sql).await {
                panic!("{path:?}: {error}: {}", &found[1]);
            }
            prepared += 1;
        }
    }
    assert!(prepared > 150, "only {prepared} were found");
}

#[tokio::test]
async fn sqlite_has_the_options_that_erasure_needs() {
    let database = Database::open(Path::new(":memory:")).await.unwrap();
    let options: Vec<String> = sqlx::query_scalar("PRAGMA compile_options")
        .fetch_all(&database.readers)
        .await
        .unwrap();
    assert!(
        options.contains(&"ENABLE_DBPAGE_VTAB".into()),
        "{options:?}"
    );
}
