//! The stretch of time that an English query names, such as "last week" or "in March".

use std::ops::Range;

use jiff::{
    Span,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use odinn_core::{clock::Time, text::words};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
const NUMBERS: [&str; 10] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
];
const OTHER_TIME_WORDS: &str =
    "ago month months recently today tomorrow tonight week weekend weeks year years yesterday";

/// These ask what there was at all, and are no topic.
const EMPTY_WORDS: &str = "add anything ask chat discuss everything happen learn mention note remember said save say store talk tell told";

/// As in "last 3 days".
const MAX_PHRASE_WORDS: usize = 3;

pub struct Period {
    pub times: Range<Time>,
    /// The query's other words that say what it is about. It may be empty.
    pub topic: String,
}

impl Period {
    pub fn in_query(query: &str, now: Time) -> Option<Self> {
        Self::in_zone(query, now, &TimeZone::system())
    }

    fn in_zone(query: &str, now: Time, zone: &TimeZone) -> Option<Self> {
        let query = query.to_lowercase();
        let all = Vec::from_iter(
            query
                .split(|c: char| !c.is_alphanumeric() && c != '-')
                .filter(|word| !word.is_empty()),
        );
        let today = now.in_zone(zone).date();
        let mut phrases = (1..=MAX_PHRASE_WORDS)
            .rev()
            .flat_map(|length| (length..=all.len()).map(move |end| end - length..end));
        let (phrase, days) =
            phrases.find_map(|phrase| Some((phrase.clone(), days_of(&all[phrase], today)?)))?;

        let start_of = |day: Date| {
            Some(
                DateTime::from(day)
                    .to_zoned_datetime(zone.clone())
                    .ok()?
                    .timestamp()
                    .into(),
            )
        };
        let empty_terms = words::terms(EMPTY_WORDS);
        let rest = [&all[..phrase.start], &all[phrase.end..]]
            .concat()
            .join(" ");
        let is_telling =
            |word: &words::Word| !word.terms.iter().any(|term| empty_terms.contains(term));
        // With a word that is none of the usual ones, the query drops those.
        let topic = words::query(&format!("{rest} anything"))
            .into_iter()
            .filter(is_telling);
        Some(Self {
            times: start_of(days.start)?..start_of(days.end)?,
            topic: Vec::from_iter(topic.map(|word| word.typed)).join(" "),
        })
    }
}

pub fn asks_when(query: &str) -> bool {
    let query = query.trim_start().to_lowercase();
    [
        "when ",
        "how long ",
        "what time ",
        "what day ",
        "what year ",
        "which year ",
        "which month ",
    ]
    .iter()
    .any(|opening| query.starts_with(opening))
}

pub fn is_mentioned_in(text: &str) -> bool {
    let is_of_time = |word: &str| {
        WEEKDAYS.contains(&word)
            || word != "may" && MONTHS.contains(&word)
            || year(word).is_some()
            || OTHER_TIME_WORDS.split(' ').any(|known| known == word)
    };
    text.to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .any(is_of_time)
}

fn days_of(phrase: &[&str], today: Date) -> Option<Range<Date>> {
    match *phrase {
        ["today"] | ["this", "morning"] => Unit::Day.back(today, 0),
        ["yesterday"] | ["last", "night"] => Unit::Day.back(today, 1),
        ["this", unit] => Unit::named(unit)?.back(today, 0),
        ["last", unit] if let Some(unit) = Unit::named(unit) => unit.back(today, 1),
        ["past", unit] => Unit::named(unit)?.up_to(today, 1),
        ["last" | "past", count, unit] => Unit::named(unit)?.up_to(today, number(count)?),
        [count, unit, "ago"] => Unit::named(unit)?.back(today, number(count)?),
        ["on" | "last", day] if let Some(day) = WEEKDAYS.iter().position(|name| *name == day) => {
            Unit::Day.back(
                today,
                (weekday_of(today) - day as i64 - 1).rem_euclid(7) + 1,
            )
        }
        ["in" | "during" | "last", name] if let Some(month) = month(name) => {
            Unit::Month.back(today, i64::from(today.month() - month).rem_euclid(12))
        }
        ["in" | "during", digits] => Unit::Year.back(Date::new(year(digits)?, 1, 1).ok()?, 0),
        ["in" | "during", name, digits] | [name, digits] => {
            Unit::Month.back(Date::new(year(digits)?, month(name)?, 1).ok()?, 0)
        }
        [date] if date.contains('-') => Unit::Day.back(date.parse().ok()?, 0),
        _ => None,
    }
}

#[derive(Clone, Copy)]
enum Unit {
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    fn named(word: &str) -> Option<Self> {
        Some(match word.trim_end_matches('s') {
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Month,
            "year" => Self::Year,
            _ => return None,
        })
    }

    fn times(self, count: i64) -> Option<Span> {
        let name = match self {
            Self::Day => "days",
            Self::Week => "weeks",
            Self::Month => "months",
            Self::Year => "years",
        };
        format!("{count} {name}").parse().ok()
    }

    /// The whole one that lies `count` before that of `day`. A week starts on Monday.
    fn back(self, day: Date, count: i64) -> Option<Range<Date>> {
        let first = match self {
            Self::Day => day,
            Self::Week => day.checked_sub(Self::Day.times(weekday_of(day))?).ok()?,
            Self::Month => day.first_of_month(),
            Self::Year => day.first_of_year(),
        };
        let start = first.checked_sub(self.times(count)?).ok()?;
        Some(start..start.checked_add(self.times(1)?).ok()?)
    }

    fn up_to(self, today: Date, count: i64) -> Option<Range<Date>> {
        Some(today.checked_sub(self.times(count)?).ok()?..today.tomorrow().ok()?)
    }
}

/// From 0 for Monday.
fn weekday_of(day: Date) -> i64 {
    day.weekday().to_monday_zero_offset().into()
}

fn month(word: &str) -> Option<i8> {
    (1..)
        .zip(MONTHS)
        .find(|(_, name)| *name == word)
        .map(|(number, _)| number)
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1900..2100).contains(year))
}

fn number(word: &str) -> Option<i64> {
    let spelt = (1..)
        .zip(NUMBERS)
        .find(|(_, name)| *name == word)
        .map(|(number, _)| number);
    spelt
        .or((word == "a").then_some(1))
        .or(word.parse::<u16>().ok().map(Into::into))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_whole_days_in_the_owners_zone() {
        // A Thursday there, and still Wednesday in UTC.
        let now = Time::from("2027-03-31T22:30:00Z".parse::<jiff::Timestamp>().unwrap());
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let read = |query| {
            let Period { times, topic } = Period::in_zone(query, now, &zone)?;
            let [start, end] = [times.start, times.end].map(|time| time.in_zone(&zone).date());
            Some(format!("{start} {end} {topic}"))
        };
        for (query, expected) in [
            ("What did I note yesterday?", "2027-03-31 2027-04-01 "),
            ("the dentist last week", "2027-03-22 2027-03-29 dentist"),
            (
                "Which book did we discuss in March?",
                "2027-03-01 2027-04-01 book",
            ),
            ("in May", "2026-05-01 2026-06-01 "),
            ("trips in May 2024", "2024-05-01 2024-06-01 trips"),
            ("last Thursday", "2027-03-25 2027-03-26 "),
            ("two months ago", "2027-02-01 2027-03-01 "),
            ("in the last 3 days", "2027-03-29 2027-04-02 "),
            ("on 2026-02-28", "2026-02-28 2026-03-01 "),
        ] {
            assert_eq!(read(query).as_deref(), Some(expected), "{query}");
        }
        for query in ["May I march on?", "my last name", "the last 65000 years"] {
            assert_eq!(read(query), None, "{query}");
        }
    }
}
