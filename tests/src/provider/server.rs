//! One connection: reading each request, judging it, and sending the script's next step.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Mutex,
    time::Instant,
};

use serde_json::{Value, json};

use super::{
    MockState, Received, Service, Step, anthropic, chat_completions, lock, responses,
    rules::{Answer, Asked, Ending, Format, header, require, text},
};

/// Anthropic lists its models in pages.
const PAGE_SIZE: usize = 20;

pub fn serve(mut stream: &TcpStream, state: &Mutex<MockState>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return Ok(());
        };
        let mut body = vec![0; header(&head, "content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        if let Some((_, query)) = path.split_once("/models") {
            stream.write_all(document(200, &lock(state).model_list(query)).as_bytes())?;
            continue;
        }
        let at = Instant::now();
        let request = serde_json::from_slice::<Value>(&body)?;
        let (step, reply) = lock(state).answer(path, &head, &request, body.len());
        let key = ["x-api-key", "api-key", "authorization"].map(|name| header(&head, name));
        let key = key
            .into_iter()
            .find(|key| !key.is_empty())
            .unwrap_or_default()
            .into();
        lock(state).received.push(Received {
            path: path.into(),
            key,
            body: request,
            at,
            answered_at: Instant::now(),
        });
        crate::wait_for("the test to let go", || {
            (!lock(state).is_held).then_some(())
        });
        stream.write_all(reply.as_bytes())?;
        match step {
            Step::Stall(_) => return reader.read_to_end(&mut body).map(drop),
            Step::Stream(_) | Step::Break(_) | Step::Overload | Step::HangUp => return Ok(()),
            _ => {}
        }
    }
}

impl MockState {
    fn model_list(&self, query: &str) -> Value {
        let usual = ["large".to_owned(), "small".into()];
        let names = self.models.as_deref().unwrap_or(&usual);
        let prefix = if self.service == Service::Gemini {
            "models/"
        } else {
            ""
        };
        let entries = |names: &[String]| {
            Value::from_iter(
                names
                    .iter()
                    .map(|name| json!({"id": format!("{prefix}{name}")})),
            )
        };
        if self.service != Service::Anthropic {
            return json!({"data": entries(names)});
        }
        let after = query
            .strip_prefix("?after_id=")
            .and_then(|last| names.iter().position(|name| name == last));
        let rest = &names[after.map_or(0, |last| last + 1)..];
        let page = &rest[..rest.len().min(PAGE_SIZE)];
        json!({"data": entries(page), "has_more": page.len() < rest.len(), "last_id": page.last()})
    }

    fn answer(
        &mut self,
        path: &str,
        head: &[String],
        request: &Value,
        bytes: usize,
    ) -> (Step, String) {
        let format: &dyn Format = match path.rsplit('/').next() {
            Some("messages") => &anthropic::Messages,
            Some("responses") => &responses::Responses,
            _ => &chat_completions::ChatCompletions,
        };
        let mark = self.mark.clone();
        let asked = Asked {
            service: self.service,
            mark: &mark,
            head,
            body: request,
        };
        let step = self
            .refusal(request, bytes)
            .unwrap_or_else(|| self.next_step(format, &asked));
        let state = format.state(&asked);
        match step {
            Step::Call(_) => self.owed = state.clone(),
            Step::Refuse(..) | Step::Overload | Step::HangUp => {}
            _ => self.owed = None,
        }
        let reply = play(&step, format, &asked, state.unwrap_or_default());
        (step, reply)
    }

    /// One that a test has asked for, and so is no fault.
    fn refusal(&self, request: &Value, bytes: usize) -> Option<Step> {
        let model = text(&request["model"]);
        if self
            .models
            .as_ref()
            .is_some_and(|models| models.iter().all(|served| served != model))
        {
            let message =
                format!("The model `{model}` does not exist or you do not have access to it.");
            return Some(Step::Refuse(
                404,
                json!({"error": {"message": message, "code": "model_not_found"}}),
            ));
        }
        if self.is_blind && !super::pictures::all_in(request).is_empty() {
            return Some(super::refuse(
                500,
                "image input is not supported - hint: provide the mmproj",
            ));
        }
        let (_, error) = self
            .context_bytes
            .as_ref()
            .filter(|(limit, _)| bytes > *limit)?;
        Some(Step::Refuse(400, json!({"error": error})))
    }

    fn next_step(&mut self, format: &dyn Format, asked: &Asked<'_>) -> Step {
        let owed = self.owed.as_ref().filter(|_| format.goes_on(asked.body));
        let is_paid = owed.is_none_or(|state| {
            asked.body.to_string().contains(state) || anthropic::is_void(asked, state)
        });
        let has_azure_key = asked.service != Service::Azure || !asked.header("api-key").is_empty();
        let verdict = format
            .judge(asked)
            .and(super::pictures::judge(asked.body))
            .and(require(
                is_paid,
                "the state of the last calls did not come back",
            ))
            .and(require(has_azure_key, "the header api-key is missing"));
        let step = verdict.and_then(|()| {
            let summary = self
                .summary
                .clone()
                .filter(|_| super::asks_for_summary(asked.body));
            summary
                .or_else(|| self.script.pop_front())
                .or_else(|| Some(self.standing.as_ref()?(asked.body)))
                .ok_or("the script has run out")
        });
        step.unwrap_or_else(|fault| {
            self.faults.push(fault.into());
            super::refuse(400, fault)
        })
    }
}

/// A step as the bytes of an HTTP reply.
fn play(step: &Step, format: &dyn Format, asked: &Asked<'_>, state: String) -> String {
    let (text, calls, ending) = match step {
        Step::Say(text) => (text.as_str(), [].as_slice(), Ending::Whole),
        Step::Call(calls) => ("", calls.as_slice(), Ending::Whole),
        Step::Cut(text) => (text.as_str(), [].as_slice(), Ending::Cut),
        Step::Decline(text) => (text.as_str(), [].as_slice(), Ending::Declined),
        Step::Break(text) | Step::Stall(text) => (text.as_str(), [].as_slice(), Ending::Missing),
        // Gemini wraps an error in a list.
        Step::Refuse(status, body) if asked.service == Service::Gemini => {
            return document(*status, &json!([body]));
        }
        Step::Refuse(status, body) => return document(*status, body),
        Step::Overload => return unending(&[format.overload()]),
        Step::Stream(data) => return unending(data),
        Step::HangUp => return String::new(),
    };
    let calls = calls
        .iter()
        .map(|(tool, arguments)| (tool.replace('.', "_"), arguments.as_str()))
        .collect();
    let answer = Answer {
        text,
        calls,
        ending,
        state,
    };
    match ending {
        Ending::Missing => unending(&format.events(asked, &answer)),
        _ if asked.body["stream"] == true => sized(
            200,
            "text/event-stream",
            &(events(&format.events(asked, &answer)) + format.farewell()),
        ),
        _ => document(200, &format.document(asked, &answer)),
    }
}

fn document(status: u16, body: &Value) -> String {
    sized(status, "application/json", &body.to_string())
}

fn sized(status: u16, kind: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\nretry-after: 0\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

fn unending(data: &[Value]) -> String {
    format!(
        "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\n\r\n{}",
        events(data)
    )
}

fn events(data: &[Value]) -> String {
    data.iter().fold(": a comment\n\n".into(), |events, data| {
        events + &format!("data: {data}\n\n")
    })
}
