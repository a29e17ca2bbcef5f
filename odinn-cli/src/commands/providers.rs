//! Providers, their models and their keys.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::{Args, Subcommand};
use odinn_proto::{Empty, Id, NameList, Price, ProviderChange};

use crate::daemon::Daemon;
use crate::failure::{Failure, Result};
use crate::input::{self, List};
use crate::output;

#[derive(Subcommand)]
pub enum Provider {
    /// Add a provider, or change what the flags name
    Add {
        /// A preset from `odinn config provider catalog`, or a name of your own
        name: String,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// List the configured providers
    List,
    /// List the presets
    Catalog,
    /// Remove a provider; its key stays stored
    Remove {
        /// The provider's name
        name: String,
    },
}

#[derive(Args)]
pub struct Flags {
    /// Where it serves, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Its models
    #[arg(long, value_name = "A,B", alias = "models")]
    model: Option<List>,
    /// The variable that holds its key; empty for none
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
    /// How it is signed in to
    #[arg(long, value_parser = ["api-key"])]
    auth: Option<String>,
    /// The protocol that it speaks
    #[arg(long, value_parser = ["openai-compatible", "anthropic"])]
    r#type: Option<String>,
    /// How many tokens its models can take in
    #[arg(long, value_name = "N")]
    context_tokens: Option<u64>,
    /// Offer its models these tools alone
    #[arg(long, value_name = "A,B")]
    tools: Option<List>,
    /// US dollars for a million tokens in and out, such as 0.4,1.6
    #[arg(long, value_name = "IN,OUT", value_parser = price)]
    price: Option<Price>,
    /// Make its first model the default
    #[arg(long)]
    default: bool,
}

#[derive(Subcommand)]
pub enum Model {
    /// List the configured models, and the default
    List,
    /// Choose the default model
    Default {
        /// As `odinn config model list` gives it
        #[arg(value_name = "PROVIDER:MODEL")]
        id: String,
    },
}

#[derive(Subcommand)]
pub enum Secret {
    /// Store a key in the state folder's .env; it is typed without echo, or piped in
    Set {
        /// The variable's name, such as OPENAI_API_KEY
        name: String,
    },
}

fn price(text: &str) -> std::result::Result<Price, &'static str> {
    let dollars = |part: &str| part.trim().parse().ok().filter(|dollars: &f64| dollars.is_finite());
    let read = text
        .split_once(',')
        .and_then(|(input, output)| Some(Price { input: dollars(input)?, output: dollars(output)? }));
    read.ok_or("expected two numbers, such as 0.4,1.6")
}

impl Flags {
    pub fn into_change(self, name: String) -> ProviderChange {
        let Self { base_url, model, api_key_env, auth: _, r#type, context_tokens, tools, price, default } =
            self;
        let [models, tools] = [model, tools].map(|list| list.map(|List(names)| NameList { names }));
        ProviderChange {
            name,
            base_url,
            api_key_env,
            models,
            r#type,
            context_tokens,
            tools,
            price,
            make_default: default,
        }
    }
}

impl Provider {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut assistant = daemon.assistant().await?;
        output::document(match self {
            Self::Add { name, flags } => assistant.add_provider(flags.into_change(name)).await?,
            Self::List => assistant.list_providers(Empty {}).await?,
            Self::Catalog => assistant.list_presets(Empty {}).await?,
            Self::Remove { name } => assistant.remove_provider(Id { id: name }).await?,
        })
    }
}

impl Model {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut assistant = daemon.assistant().await?;
        output::document(match self {
            Self::List => assistant.list_models(Empty {}).await?,
            Self::Default { id } => assistant.set_default_model(Id { id }).await?,
        })
    }
}

impl Secret {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self::Set { name } = self;
        let value = read_secret(&name)?;
        output::document(daemon.assistant().await?.set_secret(odinn_proto::Secret { name, value }).await?)
    }
}

/// From a terminal without echo, or else all of stdin.
pub fn read_secret(name: &str) -> Result<String> {
    let value = match io::stdin().is_terminal() {
        true => cliclack::password(format!("The value of {name}")).mask('*').interact()?,
        false => String::from_utf8(input::read(Path::new("-"), 1 << 20)?)
            .map_err(|_| Failure::new("the value is not UTF-8", "Pipe in the key alone, as plain text."))?,
    };
    Ok(value.trim_start_matches('\u{feff}').trim().into())
}
