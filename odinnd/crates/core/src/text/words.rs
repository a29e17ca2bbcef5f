//! Turns text in any language into the terms that are indexed and searched for.
//!
//! SQLite's tokenizers either split at spaces, which loses Chinese and Japanese, or take every
//! three characters, which loses their two-character words. So the terms are made here, and FTS5
//! only splits them at spaces. A stored index holds these terms: changing them needs a migration.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::first_chars;

const MAX_TERM_CHARS: usize = 64;

const STOP_WORDS: &str = "a about after all also am an and any are as at be been before being both but by can \
    could d did do does doing don for from had has have having he her hers him his how i if in into is it its ll m \
    me my no nor not of on or our ours re s she should so some such t than that the their theirs them then there \
    these they this those to too us ve very was we were what when where which while who whom whose why will with \
    would you your yours";

/// Particles, pronouns and question words of Chinese, Japanese and Korean, and their verb endings.
const STOP_CHARACTERS: &str = "的了是在有和我你他她它们們这這那哪什么麼吗嗎呢吧谁誰个個のはがをにへともですかまだたいるなんどし私何은는이가을를입니습까다요제내";

static ENGLISH: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));

/// A word of a query, which matches where any of its terms does.
#[derive(Debug)]
pub struct Word {
    /// As it was typed, in lower case.
    pub typed: String,
    pub terms: Vec<String>,
}

/// The terms to index `text` under, with repeats.
pub fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for word in split(text).iter().map(|word| fold(word)) {
        if word.starts_with(is_unspaced) {
            let characters: Vec<char> = word.chars().collect();
            terms.extend(characters.iter().map(char::to_string));
            terms.extend(
                (2..=telling_length(&characters))
                    .flat_map(|length| characters.windows(length))
                    .map(String::from_iter),
            );
        } else if !word.is_empty() {
            terms.push(stem(&word));
        }
    }
    terms
}

/// The words of `text` as they follow each other, in the form in which they are compared. Where a
/// script has no spaces, each character is one.
pub fn in_order(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in split(text).iter().map(|word| fold(word)) {
        if word.starts_with(is_unspaced) {
            words.extend(word.chars().map(String::from));
        } else if !word.is_empty() {
            words.push(stem(&word));
        }
    }
    words
}

/// A name in a program, such as `listOpen_issues`, as words in lower case between spaces.
pub fn of_name(name: &str) -> String {
    let mut words = String::new();
    let mut is_after_lower = false;
    for character in name.chars() {
        if character.is_uppercase() && is_after_lower || !character.is_alphanumeric() {
            words.push(' ');
        }
        is_after_lower = character.is_lowercase();
        words.extend(
            character
                .to_lowercase()
                .filter(|_| character.is_alphanumeric()),
        );
    }
    words
}

/// The words to search for, in order. Stop words count only when there is no other.
pub fn query(text: &str) -> Vec<Word> {
    let mut typed = split(text);
    let mut seen = std::collections::HashSet::new();
    typed.retain(|word| seen.insert(word.clone()));
    let read = |keep_stop_words| {
        let words = typed.iter().map(|typed| Word {
            terms: query_terms(&fold(typed), keep_stop_words),
            typed: typed.clone(),
        });
        words
            .filter(|word| !word.terms.is_empty())
            .collect::<Vec<_>>()
    };
    let telling = read(false);
    if telling.is_empty() {
        read(true)
    } else {
        telling
    }
}

fn query_terms(word: &str, keep_stop_words: bool) -> Vec<String> {
    if !word.starts_with(is_unspaced) {
        let is_dropped =
            word.is_empty() || !keep_stop_words && STOP_WORDS.split(' ').any(|stop| stop == word);
        return Vec::from_iter((!is_dropped).then(|| stem(word)));
    }
    let characters: Vec<char> = word.chars().collect();
    let is_stop = |character: &char| !keep_stop_words && STOP_CHARACTERS.contains(*character);
    let pairs = characters
        .windows(telling_length(&characters).min(characters.len()).max(2))
        .filter(|pair| !pair.iter().all(is_stop));
    // One character between particles is a word by itself.
    let singles = characters
        .split(is_stop)
        .filter(|run| matches!(run, [only] if characters.len() == 1 || is_ideograph(*only)));
    pairs.chain(singles).map(String::from_iter).collect()
}

/// How many characters in a row make a match. Thai and its neighbours spell with letters, so two
/// say too little.
fn telling_length(characters: &[char]) -> usize {
    if characters.first().is_some_and(|first| *first < '\u{1800}') {
        3
    } else {
        2
    }
}

/// Runs of letters and digits, in lower case. `c++` and `c#` keep their signs.
fn split(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut characters = text
        .chars()
        .map(|c| if matches!(c, '™' | '℠') { ' ' } else { c })
        .nfkc()
        .flat_map(char::to_lowercase)
        .filter(|c| !is_invisible(*c))
        .peekable();
    while let Some(first) = characters.find(|c| c.is_alphanumeric()) {
        let continues = |c: &char| {
            is_combining_mark(*c) || c.is_alphanumeric() && is_unspaced(*c) == is_unspaced(first)
        };
        let mut word = String::from(first);
        word.extend(std::iter::from_fn(|| characters.next_if(continues)));
        let signs: String =
            std::iter::from_fn(|| characters.next_if(|c| matches!(c, '+' | '#'))).collect();
        let names_a_language = signs == "++" || signs == "#" && word.len() == 1;
        words.push(if names_a_language && first.is_ascii_alphabetic() {
            word + &signs
        } else {
            word
        });
    }
    words
}

/// Takes off accents, and spells out the letters that are typed in more than one way.
fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.into();
    }
    let mut folded = String::new();
    for character in word.nfd().filter(|c| !is_accent(*c)).nfc() {
        match character {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'þ' => folded.push_str("th"),
            'ø' => folded.push('o'),
            'đ' | 'ð' => folded.push('d'),
            'ł' => folded.push('l'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            other => folded.push(other),
        }
    }
    folded
}

fn stem(word: &str) -> String {
    ENGLISH.stem(first_chars(word, MAX_TERM_CHARS)).into()
}

/// Marks that writers leave out at will: those of Latin, Greek and Cyrillic, and Hebrew and Arabic
/// vowels. In Indic scripts and in kana, a mark makes another word.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{670}')
}

/// A soft hyphen, an Arabic stretch, a joiner or a variation selector.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{640}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3005}'..='\u{3007}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Ideographs, Thai, Lao, Tibetan, Myanmar, Khmer, kana, and Hangul, whose particles join their
/// words.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn matched(question: &str, text: &str) -> String {
        let indexed = terms(text);
        let words = query(question)
            .into_iter()
            .filter(|word| word.terms.iter().any(|term| indexed.contains(term)));
        words.map(|word| word.typed).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_matches_what() {
        for (question, text, expected) in [
            ("Running ferries", "the ferry runs", "running ferries"),
            ("CAFÉ zurich", "cafe\u{301} in Zürich", "café zurich"),
            ("STRASSE ＡＢＣ lodz", "Straße abc Łódź", "strasse abc lodz"),
            ("ΟΔΟΣ ёлка", "οδός Елка", "οδοσ ёлка"),
            ("the harbour", "the kiln", ""),
            ("the who", "The Who", "the who"),
            ("C++ c# c", "written in C++", "c++"),
            ("\"on-call\" AND rota: *", "The on call rota", "call rota"),
            ("東京", "来週は東京に行く", "東京"),
            ("東京", "京都に行く", ""),
            ("我的猫叫什么名字？", "我的猫叫小白", "我的猫叫什么名字"),
            ("我的猫叫什么名字？", "我的车是蓝色", ""),
            ("犬はどこですか", "私は犬が好きです", "犬はどこですか"),
            ("犬はどこですか", "今日は晴れです", ""),
            ("ｶﾞｽ rust", "ガスとRust言語", "ガス rust"),
            ("서울", "서울에서 삽니다", "서울"),
            ("แมว", "ฉันรักแมวมาก", "แมว"),
            ("ร้านอาหาร", "วันนี้อากาศดีมาก", ""),
            ("제 이름은 무엇입니까", "회의는 월요일입니다", ""),
            ("財布をなくしました", "サーバーを再起動しました", ""),
            ("odinn كتاب", "Odinn™ كتـــاب", "odinn كتاب"),
            ("दिल", "दाल", ""),
            ("كتاب", "كِتَاب", "كتاب"),
        ] {
            assert_eq!(matched(question, text), expected, "{question} in {text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_text_holds_every_term_of_itself_as_a_query(text in "(\\PC|[a-cé界の +#\"]){0,30}") {
            let indexed = terms(&text);
            for term in query(&text).iter().flat_map(|word| &word.terms) {
                prop_assert!(indexed.contains(term));
                prop_assert!(term.chars().all(|c| !c.is_ascii() || c.is_alphanumeric() || "+#".contains(c)), "{}", term);
            }
        }
    }
}
