//! How well recall finds an owner's facts, in six languages.

use std::path::Path;

use odinn_tests::Client;
use serde::Deserialize;
use serde_json::json;

use crate::measure::{self, milliseconds, row};

#[derive(Deserialize)]
struct Owner {
    languages: Vec<Language>,
}

#[derive(Deserialize)]
struct Language {
    name: String,
    questions: Vec<Question>,
    others: Vec<String>,
    routine: Vec<String>,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    answer: String,
}

pub fn measure(english: &Path, multilingual: &Path) {
    let Owner { languages } = serde_json::from_str(include_str!("owner.json")).expect("it is JSON");
    let mut texts = Vec::from_iter(languages.iter().flat_map(Language::memories));
    fastrand::Rng::with_seed(1).shuffle(&mut texts);
    let mut home = measure::home();
    let http = home.start();
    for text in &texts {
        http.post("/memory", json!({"text": text}));
    }

    let of_each = || Vec::from_iter(languages.iter().map(|language| language.found(&http)));
    let by_words = of_each();
    home.install_model(english);
    let in_english = of_each();
    let switch = milliseconds(|| home.install_model_with(multilingual, &["--multilingual"]));
    for (place, (language, found)) in languages.iter().zip(of_each()).enumerate() {
        let others = format!(
            "English model: {}; words: {}",
            in_english[place], by_words[place]
        );
        row(
            &format!("{}: first, and in the first 8, of 10", language.name),
            found,
            others,
            "",
            None,
        );
    }
    let took = format!("{:.1} s", switch / 1000.0);
    row(
        &format!("Changing the model, with {} memories", texts.len()),
        took,
        String::new(),
        "",
        None,
    );
}

impl Language {
    fn memories(&self) -> Vec<String> {
        let numbered = |text: &String| {
            Vec::from_iter((101..111).map(|number| text.replace("{n}", &number.to_string())))
        };
        let answers = self
            .questions
            .iter()
            .map(|question| question.answer.clone());
        answers
            .chain(self.others.clone())
            .chain(self.routine.iter().flat_map(numbered))
            .collect()
    }

    fn found(&self, http: &Client) -> String {
        let rank = |Question { question, answer }: &Question| {
            let found = http.output("memory.recall", json!({"query": question}));
            found["memories"]
                .as_array()?
                .iter()
                .position(|memory| memory["text"] == **answer)
        };
        let ranks = Vec::from_iter(self.questions.iter().filter_map(rank));
        format!(
            "{}, {}",
            ranks.iter().filter(|rank| **rank == 0).count(),
            ranks.len()
        )
    }
}
