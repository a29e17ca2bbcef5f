//! Calls and thinking that a model wrote into its prose, as small models do when their server does
//! not parse them.
//!
//! Only a model's own answer is ever read so, never a tool's result.

mod calls;
mod scanner;

use odinn_domains::models::ToolCall;
use odinn_engine::runs::AnswerFilter;

pub use self::scanner::Scanner;

/// An answer, without its thinking.
#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub prose: String,
    pub calls: Vec<ToolCall>,
    /// The reading ends at a call that cannot be read.
    pub has_broken_call: bool,
}

/// A model that `has_tools` may mean its whole answer as a call.
pub fn read(answer: &str, has_tools: bool) -> Reading {
    let mut scanner = Scanner::new(has_tools);
    scanner.push(answer);
    scanner.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn prose_and_calls(answer: &str) -> Option<(String, String)> {
        let Reading {
            prose,
            calls,
            has_broken_call,
        } = read(answer, true);
        let calls = calls
            .iter()
            .map(|call| format!("{}{}", call.name, call.arguments));
        (!has_broken_call).then(|| (prose, calls.collect()))
    }

    #[test]
    fn calls_and_thinking_are_told_from_prose() {
        for (answer, prose, calls) in [
            (
                r#"Look. <tool_call>{"name":"a","arguments":{"x":"</tool_call>"}}</tool_call>!"#,
                "Look. !",
                r#"a{"x":"</tool_call>"}"#,
            ),
            (
                r#"<tool_call>[{"name":"a"},{"name":"b","arguments":"{}"}]"#,
                "",
                "a{}b{}",
            ),
            (
                "<tool_call>\n<function=a_b>\n<parameter=x>\n  1\n</parameter>\n<parameter=y>2</parameter>\n</function>\n</tool_call>",
                "",
                r#"a_b{"x":"  1","y":"2"}"#,
            ),
            (
                "So: <function=a><parameter=x>1<parameter=y>2</function>",
                "So: ",
                r#"a{"x":"1","y":"2"}"#,
            ),
            (r#"<function=a>{"x": 1}</function>"#, "", r#"a{"x":1}"#),
            (
                r#" {"name": "a", "arguments": {"x": 1}} "#,
                "",
                r#"a{"x":1}"#,
            ),
            (
                "```json\n{\"name\": \"a\", \"parameters\": {}}\n```",
                "",
                "a{}",
            ),
            (
                r#"<think>So.</think>git_log: {"limit": 1}"#,
                "",
                r#"git_log{"limit":1}"#,
            ),
            (
                r#"{'name': 'a', 'arguments': {'x': "it's", 'y': 'True\n', 'z': [False, None]}}"#,
                "",
                r#"a{"x":"it's","y":"True\n","z":[false,null]}"#,
            ),
            (r#"[TOOL_CALLS][{"name": "a", "arguments": {}}]"#, "", "a{}"),
            (r#"<think><tool_call>{"name":"a"}</think> No."#, "No.", ""),
            (
                "<thinking>One</thinking>Yes<think>two</think>, indeed",
                "Yes, indeed",
                "",
            ),
            ("The template opened it.</think>\n\nYes", "Yes", ""),
            ("<think>Hmm", "", ""),
        ] {
            assert_eq!(
                prose_and_calls(answer),
                Some((prose.into(), calls.into())),
                "{answer}"
            );
        }
    }

    #[test]
    fn an_ordinary_answer_stays_as_it_is() {
        for answer in [
            "Hello",
            "yes",
            "3 <",
            "Write `<tool_call>` or `</think>` first.",
            r#"{"name": "left-pad", "version": "1.0.0"}"#,
            r#"Result: {"a": 1}"#,
            r#"{"name": "a", "arguments": {}} is how a call looks."#,
            "```json\n[1, 2]\n```",
        ] {
            assert_eq!(
                prose_and_calls(answer),
                Some((answer.into(), String::new()))
            );
        }
        let call = r#"{"name": "a", "arguments": {}}"#;
        assert_eq!(read(call, false).prose, call);
    }

    #[test]
    fn a_broken_call_is_no_answer() {
        for broken in [
            r#"<tool_call>{"name":"a","#,
            "<tool_call>{}</tool_call>",
            "<tool_call>",
            "<function=a><parameter=x>cut of",
            r#"{"name": "a", "arguments": {"x": }}"#,
            "{'name': 'a', 'arguments': {'x': y}}",
            &format!("{{'name': 'a', 'arguments': {}}}", "[".repeat(100_000)),
        ] {
            assert_eq!(prose_and_calls(broken), None, "{broken}");
        }
    }

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn what_is_shown_starts_the_prose_however_the_answer_is_split(
            answer in r#"(<think>|</think>|<tool_call>|\{"name":"a","arguments":\{\}\}|a_b: |`|<|界| |x){0,8}"#,
            step in 1..9_usize,
        ) {
            let mut scanner = Scanner::new(true);
            let mut shown = String::new();
            for piece in answer.chars().collect::<Vec<_>>().chunks(step) {
                let fresh = scanner.push(&String::from_iter(piece));
                if fresh.takes_back {
                    shown.clear();
                }
                shown += &fresh.text;
            }
            let reading = scanner.finish();
            prop_assert_eq!(&reading, &read(&answer, true));
            prop_assert!(reading.prose.starts_with(&shown));
        }
    }
}
