//! Stands between the daemon and a real engine, to stop the world at an exact step or to spoil a
//! request.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        mpsc::{self, Sender},
    },
    thread,
    time::Duration,
};

pub struct Tap {
    pub socket: PathBuf,
    trap: Arc<Mutex<Option<(&'static str, Trap)>>>,
}

enum Trap {
    /// Says that the request has come, and passes it on once the sender that it hands over is
    /// dropped.
    Hold(Sender<Sender<()>>),
    /// Replaces the text with another of its length.
    Swap(&'static str),
}

impl Tap {
    pub fn before(engine: &Path, socket: PathBuf) -> Self {
        let listener = UnixListener::bind(&socket).expect("bind the tap");
        let engine = engine.to_owned();
        let tap = Self {
            socket,
            trap: Arc::default(),
        };
        let trap = tap.trap.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let engine = engine.clone();
                let trap = trap.clone();
                thread::spawn(move || relay(client, &engine, &trap));
            }
        });
        tap
    }

    /// Calls `provoke`, and then `meanwhile` while the first request that holds `text` is kept
    /// waiting.
    pub fn at(&self, text: &'static str, provoke: impl FnOnce(), meanwhile: impl FnOnce()) {
        let (arrived, arrivals) = mpsc::channel();
        *self.trap.lock().expect("the trap") = Some((text, Trap::Hold(arrived)));
        provoke();
        let _held = arrivals
            .recv_timeout(Duration::from_secs(300))
            .expect("the request comes");
        meanwhile();
    }

    pub fn swap_once(&self, text: &'static str, other: &'static str) {
        *self.trap.lock().expect("the trap") = Some((text, Trap::Swap(other)));
    }
}

fn relay(
    mut client: UnixStream,
    engine: &Path,
    trap: &Mutex<Option<(&'static str, Trap)>>,
) -> io::Result<()> {
    let mut engine = UnixStream::connect(engine)?;
    let mut replies = engine.try_clone()?;
    let mut back = client.try_clone()?;
    thread::spawn(move || {
        (
            io::copy(&mut replies, &mut back).ok(),
            back.shutdown(Shutdown::Both),
        )
    });
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = client.read(&mut buffer)? {
        let mut request = String::from_utf8_lossy(&buffer[..length]).into_owned();
        let sprung = trap
            .lock()
            .expect("the trap")
            .take_if(|(text, _)| request.contains(*text));
        match sprung {
            Some((text, Trap::Swap(other))) => request = request.replace(text, other),
            Some((_, Trap::Hold(arrived))) => {
                let (held, released) = mpsc::channel();
                arrived.send(held).ok();
                released.recv().ok();
            }
            None => {}
        }
        engine.write_all(request.as_bytes())?;
    }
    // The engine is left time to act on the last request, as it would be by a daemon that died just
    // after sending it.
    thread::sleep(Duration::from_secs(2));
    engine.shutdown(Shutdown::Both)
}
