//! Providers, their models and their keys.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use clap::{Args, Subcommand};
use odinn_proto::{Empty, Id, ModelChange, ModelSettings, NameList, Price, ProviderChange, Trial};

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, List},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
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
    /// List the models that a provider says it serves
    Models {
        /// The provider's name
        name: String,
    },
    /// Run a tool loop of two rounds, and say whether the model can call tools
    Test {
        /// The provider's name
        name: String,
        /// The model, configured or not [default: the default model if it is this provider's, else
        /// its first]
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        /// How long to wait for each round
        #[arg(long, value_name = "N", default_value_t = 120_000, value_parser = clap::value_parser!(u64).range(1000..=3_600_000))]
        timeout_ms: u64,
    },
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
    /// Its wire format, where not the usual one: openai-chat-completions, openai-responses or
    /// anthropic-messages
    #[arg(long, value_name = "FORMAT")]
    transport: Option<String>,
    #[command(flatten)]
    terms: ModelTerms,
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

// What a model is asked with.
#[derive(Args)]
pub struct ModelTerms {
    /// How long the model thinks; each takes only some of the values
    #[arg(long, alias = "effort", value_name = "LEVEL", ignore_case = true, value_parser = ["none", "minimal", "low", "medium", "high", "xhigh", "max"])]
    reasoning_effort: Option<String>,
    /// The most tokens in one answer, thinking included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_tokens: Option<u32>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Model {
    /// List the configured models, and the default
    List,
    /// Choose the default model
    Default {
        /// As `odinn config model list` gives it
        #[arg(value_name = "PROVIDER:MODEL")]
        id: String,
    },
    /// Set a model's reasoning effort, or its limit on output tokens
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true).args(["reasoning_effort", "max_tokens", "reset"])))]
    Set {
        /// As `odinn config model list` gives it
        #[arg(value_name = "PROVIDER:MODEL")]
        id: String,
        #[command(flatten)]
        terms: ModelTerms,
        /// Leave to the provider whatever is not given here
        #[arg(long)]
        reset: bool,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Secret {
    /// Store a key in the state folder's .env; it is typed without echo, or piped in
    Set {
        /// The variable's name, such as OPENAI_API_KEY
        name: String,
    },
}

fn price(text: &str) -> std::result::Result<Price, &'static str> {
    let dollars = |part: &str| {
        part.trim()
            .parse()
            .ok()
            .filter(|dollars: &f64| dollars.is_finite())
    };
    let read = text.split_once(',').and_then(|(input, output)| {
        Some(Price {
            input: dollars(input)?,
            output: dollars(output)?,
        })
    });
    read.ok_or("expected two numbers, such as 0.4,1.6")
}

impl ModelTerms {
    pub fn settings(&self) -> ModelSettings {
        ModelSettings {
            reasoning_effort: self.reasoning_effort.as_deref().map(str::to_lowercase),
            max_tokens: self.max_tokens,
        }
    }
}

impl Flags {
    pub fn into_change(self, name: String) -> ProviderChange {
        ProviderChange {
            name,
            base_url: self.base_url,
            api_key_env: self.api_key_env,
            models: self.model.map(|List(names)| NameList { names }),
            r#type: self.r#type,
            transport: self.transport,
            context_tokens: self.context_tokens,
            tools: self.tools.map(|List(names)| NameList { names }),
            price: self.price,
            model_settings: Some(self.terms.settings())
                .filter(|settings| *settings != ModelSettings::default()),
            make_default: self.default,
        }
    }
}

/// A provider as it is saved, but for `model`.
pub fn trial_of(name: String, model: Option<String>, timeout_ms: u64) -> Trial {
    let models = model.map(|model| NameList { names: vec![model] });
    Trial {
        provider: Some(ProviderChange {
            name,
            models,
            ..ProviderChange::default()
        }),
        key: None,
        timeout_ms,
    }
}

impl Provider {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut assistant = daemon.assistant().await?;
        output::document(match self {
            Self::Add { name, flags } => assistant.add_provider(flags.into_change(name)).await?,
            Self::List => assistant.list_providers(Empty {}).await?,
            Self::Catalog => assistant.list_presets(Empty {}).await?,
            Self::Models { name } => {
                assistant
                    .list_served_models(trial_of(name, None, 0))
                    .await?
            }
            Self::Test {
                name,
                model,
                timeout_ms,
            } => {
                assistant
                    .try_provider(trial_of(name, model, timeout_ms))
                    .await?
            }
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
            Self::Set { id, terms, reset } => {
                assistant
                    .set_model_settings(ModelChange {
                        id,
                        settings: Some(terms.settings()),
                        reset,
                    })
                    .await?
            }
        })
    }
}

impl Secret {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self::Set { name } = self;
        let value = read_secret(&name)?;
        output::document(
            daemon
                .assistant()
                .await?
                .set_secret(odinn_proto::Secret { name, value })
                .await?,
        )
    }
}

/// From a terminal without echo, or else all of stdin.
pub fn read_secret(name: &str) -> Result<String> {
    let value = match io::stdin().is_terminal() {
        true => cliclack::password(format!("The value of {name}"))
            .mask('*')
            .interact()?,
        false => String::from_utf8(input::read(Path::new("-"), 1 << 20)?).map_err(|_| {
            Failure::new(
                "the value is not UTF-8",
                "Pipe in the key alone, as plain text.",
            )
        })?,
    };
    Ok(value.trim_start_matches('\u{feff}').trim().into())
}
