//! Help that is grouped by task, with an example on each command. `examples.txt` gives the groups,
//! their order and the examples.

use clap::{Command, CommandFactory, error::ErrorKind};

use crate::{Cli, failure::Failure};

const EXAMPLES: &str = include_str!("examples.txt");

const FIRST_STEPS: &str = r#"First steps, in a Git checkout:
  odinn onboard
  odinn chat
  odinn ask --draft "Fix the typos in the README"
  odinn remind --in 20m Tea
  odinn status --human
  odinn audit verify

`odinn help COMMAND` explains one command with examples, and `odinn help --all` every one.
The start of an id is enough wherever one is asked for."#;

/// The command line's grammar with all of its help, which is not worth building for each command.
pub fn grammar() -> Command {
    let root = add_examples(whole_grammar(), "odinn");
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}Options:\n{{options}}{{after-help}}",
        groups(&root)
    );
    root.help_template(template).after_help(FIRST_STEPS)
}

/// With the arguments of every command, which parsing builds only for the one that it meets.
pub fn whole_grammar() -> Command {
    let mut root = Cli::command();
    root.build();
    root
}

/// Makes a command line's plain help, if it has asked for that, the full one.
pub fn with_examples(error: clap::Error) -> Failure {
    let is_help = matches!(
        error.kind(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    );
    let full = is_help.then(|| grammar().try_get_matches().err()).flatten();
    Failure::Usage(full.unwrap_or(error))
}

/// `path` is such as `odinn cron add`.
fn examples_of(path: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| {
        let rest = line.strip_prefix(path);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    })
}

fn add_examples(command: Command, path: &str) -> Command {
    let examples = String::from_iter(examples_of(path).map(|line| format!("\n  {line}")));
    let command = command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        add_examples(inner, &path)
    });
    match examples.is_empty() {
        true => command,
        false => command.after_help(format!("Examples:{examples}")),
    }
}

fn groups(root: &Command) -> String {
    let mut listing = String::new();
    for group in EXAMPLES.split("\n\n") {
        let mut lines = group.lines();
        listing += lines.next().unwrap_or_default();
        listing += "\n";
        let mut names = Vec::from_iter(lines.filter_map(|line| line.split(' ').nth(1)));
        names.dedup();
        for command in names
            .into_iter()
            .filter_map(|name| root.find_subcommand(name))
        {
            let about = command.get_about().unwrap_or_default();
            listing += &format!("  {:<15} {about}\n", command.get_name());
        }
        listing += "\n";
    }
    listing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses() {
        for example in examples_of("odinn") {
            let parsed = Cli::command().try_get_matches_from(shlex::split(example).unwrap());
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }

    #[test]
    fn every_command_has_an_example() {
        fn lacking(command: &Command, path: &str) -> Vec<String> {
            if examples_of(path).next().is_none() {
                return vec![path.into()];
            }
            // Below this lie second names for commands that have their examples elsewhere.
            let inner = command
                .get_subcommands()
                .filter(|_| !path.ends_with("experimental"));
            inner
                .flat_map(|inner| lacking(inner, &format!("{path} {}", inner.get_name())))
                .collect()
        }
        assert_eq!(lacking(&whole_grammar(), "odinn"), [""; 0]);
    }
}
