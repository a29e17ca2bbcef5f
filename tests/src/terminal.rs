use std::{
    fs::File,
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    process::{Child, ExitStatus},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use rustix::{
    fs::OFlags,
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
    termios::{self, Winsize},
};

use crate::{Home, program};

/// An `odinn` command in a real pseudo-terminal.
pub struct Terminal {
    keys: File,
    output: Receiver<Vec<u8>>,
    child: Child,
    /// All that has been shown, and how much of it was expected so far.
    pub screen: String,
    seen: usize,
}

impl Terminal {
    pub fn open(home: &Home, words: &[&str]) -> Self {
        let keys =
            File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).expect("a terminal"));
        pty::grantpt(&keys)
            .and_then(|()| pty::unlockpt(&keys))
            .expect("unlock it");
        termios::tcsetwinsize(
            &keys,
            Winsize {
                ws_row: 50,
                ws_col: 200,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .expect("size it");
        let name = pty::ptsname(&keys, Vec::new())
            .expect("its name")
            .into_string()
            .expect("in UTF-8");
        let side = || {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(OFlags::NOCTTY.bits() as i32)
                .open(&name)
                .expect("open it")
        };
        let mut command = home.command(program("odinn"));
        let child = command
            .args(words)
            .env("TERM", "xterm")
            .stdin(side())
            .stdout(side())
            .stderr(side())
            .spawn()
            .expect("odinn runs");
        let mut display = keys.try_clone().expect("a second handle");
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(bytes @ 1..) = display.read(&mut piece)
                && sender.send(piece[..bytes].to_vec()).is_ok()
            {}
        });
        Self {
            keys,
            output,
            child,
            screen: String::new(),
            seen: 0,
        }
    }

    /// Waits until `text` is shown, after whatever was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(found) = self.screen[self.seen..].find(text) {
                self.seen += found + text.len();
                return self;
            }
            let Ok(piece) = self.output.recv_timeout(Duration::from_secs(60)) else {
                panic!("no {text:?} in {}", self.screen)
            };
            self.screen += &String::from_utf8_lossy(&piece);
        }
    }

    /// Types a key at a time, as a person would. An escape sequence is one key.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_inclusive(|_| !keys.starts_with('\x1b')) {
            std::thread::sleep(Duration::from_millis(20));
            self.keys.write_all(key.as_bytes()).expect("type");
        }
        self
    }

    /// What Ctrl-C does while no line is being edited.
    pub fn interrupt(&mut self) -> &mut Self {
        kill_process(Pid::from_child(&self.child), Signal::INT).expect("signal it");
        self
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().expect("it ends")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
