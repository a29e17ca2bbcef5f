//! Installing, updating, rolling back and uninstalling.

use std::{
    fs,
    path::{Path, PathBuf},
};

use odinn_tests::{Home, program};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

/// Runs a shell script in the home folder, and gives its stdout.
#[track_caller]
pub fn shell(home: &Home, script: &str) -> String {
    let ran = home
        .command("sh")
        .current_dir(&home.root)
        .args(["-ec", script])
        .output()
        .unwrap();
    assert!(
        ran.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&ran.stderr)
    );
    String::from_utf8(ran.stdout).unwrap().trim().into()
}

/// A release of version 50.0.0 whose `odinn` is this script, packed after `spoil` has run on it.
fn scripted_release(home: &Home, script: &str, spoil: &str) -> String {
    let digest = shell(home, &format!(
        "rm -rf r; mkdir -p r/odinn-v50.0.0/bin; cd r; printf '#!/bin/sh\\n%s\\n' '{script}' > odinn-v50.0.0/bin/odinn
         chmod +x odinn-v50.0.0/bin/odinn; flags=; {spoil}
         tar $flags -Pczf odinn-v50.0.0.tar.gz odinn-v50.0.0; sha256sum *.gz | sed 's/$/\\r/' | tee SHA256SUMS.txt"
    ));
    let name = "odinn-v50.0.0.tar.gz";
    let manifest = json!({
        "name": "odinn",
        "version": "50.0.0",
        "commit": "c".repeat(40),
        "artifacts": [name],
        "archiveSha256": {name: digest[..64]},
    });
    let path = home.root.join("r/manifest.json");
    fs::write(&path, format!("\u{feff}{manifest:#}")).unwrap();
    path.to_str().unwrap().into()
}

const UNWELL: &str = r#"case $1 in --version) echo 50.0.0;; state) echo {};; init) ;; *) echo unwell >&2; exit 1;; esac"#;

#[test]
fn a_release_that_is_not_right_changes_nothing() {
    let (home, http) = Home::serving();
    let refused = |manifest: &str, cause| {
        assert_mentions(home.fails(&["update", "--manifest", manifest]), cause);
        assert!(!home.root.join(".local/share/odinn").exists(), "{cause}");
        assert!(!home.root.join("escaped").exists(), "{cause}");
    };
    for (script, spoil, cause) in [
        (UNWELL, "ln -s /etc odinn-v50.0.0/link", "holds a link"),
        (
            UNWELL,
            "touch odinn-v50.0.0/x; flags=--transform=s,/x$,/../../../../../../../escaped,",
            "outside its root",
        ),
        (UNWELL, "flags=--transform=s,v50,v51,", "outside its root"),
        ("echo 49.0.0", "", "reports another version"),
        (
            r#"[ $1 = state ] && echo "{\"blockingIncompatibilities\":[\"too new\"]}" || echo 50.0.0"#,
            "",
            "too new",
        ),
    ] {
        refused(&scripted_release(&home, script, spoil), cause);
    }
    let manifest = scripted_release(&home, UNWELL, "");
    assert_eq!(
        home.json(&[
            "update",
            "check",
            "--manifest",
            &format!("file://{manifest}")
        ])["updateAvailable"],
        true
    );
    refused("http://127.0.0.1:1/manifest.json", "Plain HTTP");
    assert_mentions(home.fails(&["update"]), "update.manifestUrl");
    shell(&home, "echo >> r/odinn-v50.0.0.tar.gz");
    refused(&manifest, "its list of checksums");
    shell(&home, "cd r; sha256sum *.gz > SHA256SUMS.txt");
    refused(&manifest, "its manifest");
    shell(&home, "truncate -s 1025M r/odinn-v50.0.0.tar.gz");
    refused(&manifest, "larger than 1 GiB");
    http.get("/status").ok();

    refused(&scripted_release(&home, UNWELL, ""), "was undone");
    assert_eq!(
        home.json(&["status"])["gateway"],
        format!("http://127.0.0.1:{}/", http.port)
    );
}

#[test]
fn with_a_key_only_a_signed_manifest_counts() {
    let home = Home::default();
    let manifest = scripted_release(&home, UNWELL, "");
    let key = shell(
        &home,
        "openssl genpkey -algorithm ed25519 -out key; openssl pkey -in key -pubout -outform DER | tail -c 32 | od -An -tx1 | tr -d ' \\n'",
    );
    home.json(&[
        "config",
        "set",
        "update",
        &json!({"manifestUrl": manifest, "publicKey": key}).to_string(),
    ]);
    assert_mentions(home.fails(&["update", "check"]), "asks for a signature");
    shell(
        &home,
        "openssl pkeyutl -sign -rawin -inkey key -in r/manifest.json -out r/manifest.json.sig",
    );
    assert_eq!(
        home.json(&["update", "check"])["availableReleaseChannel"],
        "stable"
    );
    shell(&home, "echo >> r/manifest.json");
    assert_mentions(home.fails(&["update", "check"]), "was not signed");
}

#[test]
fn uninstall_removes_only_what_is_odinns() {
    let home = Home::default();
    shell(
        &home,
        "mkdir -p a/bin b/versions/mine; touch a/bin/odinn; ln -s work c",
    );
    for prefix in ["../a", "../b", "../c/"] {
        assert_mentions(
            home.fails(&["uninstall", "--prefix", prefix]),
            "is a link or is not Odinn's",
        );
    }
    assert_mentions(
        home.fails(&["uninstall", "--remove-state", "--force", "--state", "."]),
        "holds no state",
    );
    home.json(&["init"]);
    fs::write(home.state.join("notes.txt"), "").unwrap();
    assert_eq!(
        home.json(&["uninstall", "--remove-state", "--confirm"])["retainedState"],
        Value::Null
    );
    assert_eq!(shell(&home, "ls -A state"), "notes.txt");
}

#[test]
#[ignore = "needs ODINN_TEST_RELEASE: a folder with a release of a newer version"]
fn the_whole_round_keeps_the_data() {
    let home = Home::default();
    let newer = PathBuf::from(std::env::var("ODINN_TEST_RELEASE").unwrap()).join("manifest.json");
    let built = program("odinn");
    let packaging = Path::new(env!("CARGO_MANIFEST_DIR")).join("../packaging");
    shell(
        &home,
        &format!(
            "'{}/release' --from '{}' first; first/install --prefix 'my apps'",
            packaging.display(),
            built.parent().unwrap().display()
        ),
    );
    assert!(!home.state.exists());
    assert!(
        home.root
            .join("my apps/share/man/man1/odinn-state-backup.1")
            .exists()
    );
    let odinn = |words: &str| shell(&home, &format!("'my apps/bin/odinn' {words}"));
    let report = |words: &str| serde_json::from_str::<Value>(&odinn(words)).unwrap();
    report("memory remember --text Kept");
    let started = odinn("start --port 0 --no-open");
    let first = odinn("--version");
    let http = home.client(odinn_tests::port_in(&started));

    let updated = report(&format!("update --manifest '{}'", newer.display()));
    assert!(updated["version"] != first);
    assert!(http.get("/status").ok()["version"] == updated["version"]);
    assert_mentions(
        String::from_utf8_lossy(&home.odinn(&["runs"]).stderr),
        "`odinn restart`",
    );
    report("memory remember --text Later");
    assert_eq!(
        report("rollback")["versionId"],
        updated["previousVersionId"]
    );
    assert_eq!(odinn("--version"), first.clone());
    assert_eq!(http.get("/status").ok()["version"], json!(first));
    assert_eq!(
        report("audit --type application.rolled_back")[0]["data"]["to"],
        first
    );

    report("uninstall");
    assert!(!home.root.join("my apps").exists());
    assert!(home.json(&["stop"])["wasRunning"] == false);
    assert_eq!(
        each(&home.json(&["memory", "search"])["memories"], "text"),
        json!(["Later", "Kept"])
    );
}
