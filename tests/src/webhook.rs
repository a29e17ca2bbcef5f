//! A server that takes notices. Under `/slack`, `/discord` and `/ntfy` it refuses what that service
//! refuses.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    head: Vec<String>,
    pub body: String,
    pub status: u16,
    pub at: Instant,
}

#[derive(Default)]
struct State {
    posts: Vec<Post>,
    /// For the next requests.
    refusals: VecDeque<u16>,
    /// For all after those.
    standing: Option<u16>,
}

pub struct Webhook {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        let fields = self.head.iter().filter_map(|line| line.split_once(": "));
        let mut named = fields.filter(|(own, _)| own.eq_ignore_ascii_case(name));
        named.next().map_or("", |(_, value)| value)
    }

    /// Null if it is none.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    fn verdict(&self) -> u16 {
        let is_json = self.header("content-type") == "application/json";
        let has = |field: &str, units| {
            let length = self.json()[field]
                .as_str()
                .map(|text| text.encode_utf16().count());
            is_json && length.is_some_and(|length| (1..=units).contains(&length))
        };
        let is_fit = match self.path.split(['/', '?']).nth(1) {
            Some("slack") => has("text", 40_000),
            Some("discord") => has("content", 2000),
            // Unless it is set up for attachments.
            Some("ntfy") => self.body.len() < 4096 && self.header("title").is_ascii(),
            _ => is_json && self.json().is_object(),
        };
        if is_fit && self.head[0].starts_with("POST ") {
            200
        } else {
            400
        }
    }
}

impl Webhook {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = listener.local_addr().expect("its address").port();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                serve(&stream, &shared).ok();
            }
        });
        Self { port, state }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    pub fn refuse_next(&self, statuses: impl IntoIterator<Item = u16>) {
        lock(&self.state).refusals.extend(statuses);
    }

    pub fn refuse_all(&self, status: Option<u16>) {
        lock(&self.state).standing = status;
    }

    /// Those that it has refused too.
    pub fn posts(&self) -> Vec<Post> {
        lock(&self.state).posts.clone()
    }

    /// The same, which it then forgets.
    pub fn drain(&self) -> Vec<Post> {
        std::mem::take(&mut lock(&self.state).posts)
    }

    /// All that it has taken, once there are so many.
    #[track_caller]
    pub fn taken(&self, count: usize) -> Vec<Post> {
        crate::wait_for("a notice", || {
            let mut posts = self.posts();
            posts.retain(|post| post.status == 200);
            (posts.len() >= count).then_some(posts)
        })
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = head.first().and_then(|line| line.split(' ').nth(1));
    let mut post = Post {
        path: path.ok_or(io::ErrorKind::UnexpectedEof)?.into(),
        head,
        body: String::new(),
        status: 0,
        at: Instant::now(),
    };
    let length = post
        .header("content-length")
        .parse()
        .map_err(io::Error::other)?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    post.body = String::from_utf8(body).map_err(io::Error::other)?;

    let mut state = lock(state);
    let status = state
        .refusals
        .pop_front()
        .or(state.standing)
        .unwrap_or(post.verdict());
    state.posts.push(Post { status, ..post });
    let wait = if status == 429 {
        "retry-after: 2\r\n"
    } else {
        ""
    };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{wait}content-length: 0\r\nconnection: close\r\n\r\n"
    )
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
