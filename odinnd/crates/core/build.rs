//! Compiles SQLite with Odinn's own options.
//!
//! `libsqlite3-sys` takes further options only from the environment, which a checkout can set and
//! `cargo install` cannot. So its copy of the source is compiled here. The linker takes this build
//! whole, and is then left with no reason to open that crate's.

use std::{env, path::Path};

const OPTIONS: [&str; 12] = [
    // Deleted text is erased page by page, which needs these two.
    "SQLITE_ENABLE_DBPAGE_VTAB",
    "SQLITE_ENABLE_DBSTAT_VTAB",
    // sqlx calls into these.
    "SQLITE_ENABLE_COLUMN_METADATA",
    "SQLITE_ENABLE_UNLOCK_NOTIFY",
    "SQLITE_DEFAULT_FOREIGN_KEYS",
    "SQLITE_ENABLE_API_ARMOR",
    "SQLITE_ENABLE_FTS5",
    "SQLITE_ENABLE_STAT4",
    "SQLITE_THREADSAFE",
    "SQLITE_USE_URI",
    "HAVE_ISNAN",
    "HAVE_LOCALTIME_R",
];

fn main() {
    // A macro embeds this folder, but cannot tell cargo to watch it for new files.
    println!("cargo::rerun-if-changed=../../../migrations");

    let sources = env::var("DEP_SQLITE3_INCLUDE").expect("libsqlite3-sys names its sources");
    let mut build = cc::Build::new();
    for option in OPTIONS {
        build.define(option, "1");
    }
    // Counting every allocation takes a lock that all connections share.
    build.define("SQLITE_DEFAULT_MEMSTATUS", "0");
    // A commit then waits for its bytes and the file's size, and not for its times.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        build.define("HAVE_FDATASYNC", "1");
    }
    if env::var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        build.opt_level(2);
    }
    build
        .file(Path::new(&sources).join("sqlite3.c"))
        .warnings(false)
        .link_lib_modifier("+whole-archive")
        .compile("odinn_sqlite");
}
