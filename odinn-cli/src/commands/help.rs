use std::io::{self, Write};

use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::{
    Cli,
    failure::{Failure, Result},
    guide, output,
};

#[derive(Args, Default)]
pub struct Help {
    /// The command to explain, such as `config set`
    #[arg(value_name = "COMMAND")]
    words: Vec<String>,

    /// Spell out every command with its flags
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

#[derive(Args)]
pub struct ManPages {
    /// A folder that exists
    folder: std::path::PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result {
        Ok(clap_mangen::generate_to(guide::grammar(), self.folder)?)
    }
}

impl Help {
    pub fn run(self) -> Result {
        let mut root = guide::grammar();
        root.build();
        let command = self
            .words
            .iter()
            .try_fold(&root, |parent, word| parent.find_subcommand(word));
        let command = command.ok_or_else(|| {
            Failure::new(
                format_args!("there is no command `{}`", self.words.join(" ")),
                "`odinn help` lists them.",
            )
        })?;
        if self.all {
            output::line(
                "Every command takes `--state <DIR>`, the state folder [default: $ODINN_STATE_DIR, else ~/.odinn], and `--human` or `--json`.\n",
            )?;
            spell_out(command)
        } else {
            Ok(write!(io::stdout(), "{}", command.clone().render_help())?)
        }
    }
}

/// Prints Markdown, which reads well in a terminal and is also the manual's reference page.
fn spell_out(command: &Command) -> Result {
    if command
        .get_bin_name()
        .is_some_and(|name| name.contains(' '))
        && !command.is_subcommand_required_set()
    {
        let usage = command.clone().render_usage().to_string();
        let usage = usage
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("Usage: ");
        let about = command
            .get_about()
            .map(ToString::to_string)
            .unwrap_or_default();
        output::line(format_args!(
            "## `{}`\n\n{about}.\n",
            usage.trim_end_matches(" [COMMAND]")
        ))?;
        let own = |argument: &&Arg| !argument.is_global_set() && argument.get_id() != "help";
        let flags: String = command.get_arguments().filter(own).map(describe).collect();
        if !flags.is_empty() {
            output::line(flags)?;
        }
    }
    command.get_subcommands().try_for_each(spell_out)
}

fn describe(argument: &Arg) -> String {
    let mut words = Vec::from_iter(argument.get_help().map(ToString::to_string));
    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument
            .get_possible_values()
            .into_iter()
            .filter(|one| !one.is_hide_set())
            .collect();
        if !choices.is_empty() {
            words.push(format!(
                "[{}]",
                choices
                    .iter()
                    .map(|one| one.get_name())
                    .collect::<Vec<_>>()
                    .join(", ")
            ));
        }
        words.extend(
            argument
                .get_default_values()
                .iter()
                .map(|value| format!("[default: {}]", value.display())),
        );
    }
    let short = argument
        .get_short()
        .map(|short| format!("-{short}, "))
        .unwrap_or_default();
    format!("- `{short}{argument}`: {}\n", words.join(" "))
}

impl Completions {
    pub fn run(self) -> Result {
        // The generator panics on a closed pipe, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "odinn", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
