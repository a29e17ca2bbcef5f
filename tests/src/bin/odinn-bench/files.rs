//! Searching and Git, on 10,000 files of 2.5 KB. Each figure is a whole process.

use odinn_tests::{Home, program};

use crate::measure::{self, against, medians};

const FILES: usize = 10_000;
const FILE_BYTES: usize = 2500;

pub fn measure() {
    let mut home = measure::home();
    fill(&home);
    home.start();
    let odinn = program("odinn");
    let ours = |words: &[&str]| measure::run(home.command(&odinn).args(words));
    let peer = |program: &str, words: &[&str]| measure::run(home.command(program).args(words));

    let search = [
        "run",
        "--tool",
        "workspace.search",
        "--all",
        "--input-json",
        r#"{"query": "needle"}"#,
    ];
    let found = home.json(&search)["output"].take();
    assert_eq!(found["searchedFiles"], FILES);
    assert_eq!(found["matches"].as_array().map(Vec::len), Some(FILES / 100));
    let [search, rg] = medians(
        31,
        [&mut || ours(&search), &mut || {
            peer("rg", &["-F", "-i", "needle", "."])
        }],
    );
    against(
        "`workspace.search`, all pages",
        search,
        "`rg -F -i`",
        rg,
        0.95,
    );

    home.git("status");
    let [status, git] = medians(
        31,
        [&mut || ours(&["run", "--tool", "git.status"]), &mut || {
            peer("git", &["status"])
        }],
    );
    against("`git.status`", status, "`git status`", git, 1.1);
}

/// A committed tree in which one file in a hundred matches, with a few changes on top.
pub fn fill(home: &Home) {
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..FILES {
        let mut text = String::from(if n % 100 == 0 { "a Needle here\n" } else { "" });
        while text.len() < FILE_BYTES {
            text.extend((0..random.usize(2..9)).map(|_| random.lowercase()));
            text.push(if random.u8(..10) == 0 { '\n' } else { ' ' });
        }
        home.write(
            &format!("d{}/e{}/{n}.txt", n / 1000, n / 100 % 10),
            text.replace("needle", "noodle"),
        );
    }
    // Git rereads a file that is as new as the index.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    for line in ["init", "add -A", "commit -q -m tree"] {
        home.git(line);
    }
    for n in 1..10 {
        home.write(&format!("d0/e0/{n}.txt"), "changed\n");
    }
}
