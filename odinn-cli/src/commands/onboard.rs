//! First set-up. The provider is saved only once it has answered, so stopping halfway leaves all as it was.

use clap::Args;
use odinn_proto::{
    Empty, NameList, ProviderChange, Secret, ToolName, Trial,
    assistant_client::AssistantClient,
    replies::{
        CatalogEntry, Installation, ModelList, ProposedProvider, ProviderCheck, ProviderEntry,
        SavedProvider, ToolEntry, outputs::ModelAnswer,
    },
};
use tonic::transport::Channel;

use super::{
    first_memory,
    providers::{Flags, read_secret, trial_of},
};
use crate::{
    daemon::Daemon,
    failure::{self, Failure, Result, printable},
    output,
    service::{Manager, Service},
    terminal,
};

const VISIBLE_ROWS: usize = 12;

#[derive(Args)]
pub struct Onboard {
    /// A preset from `odinn config provider catalog`, or a name of your own; with it, nothing is
    /// asked
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    #[command(flatten)]
    flags: Flags,
    /// Read the provider's key from stdin, and store it
    #[arg(long, requires = "provider")]
    api_key_stdin: bool,
    /// Check the model with a short tool loop, and save nothing unless it answers
    #[arg(long)]
    verify: bool,
    /// How long to wait for each of its rounds
    #[arg(long, value_name = "N", default_value_t = 60_000, value_parser = clap::value_parser!(u64).range(1000..=300_000))]
    verify_timeout_ms: u64,
    /// Also have the daemon start at login, as `service install` does
    #[arg(long)]
    service: bool,
    /// Ask nothing
    #[arg(long)]
    non_interactive: bool,
}

/// A provider that is being set up.
struct Setup {
    assistant: AssistantClient<Channel>,
    change: ProviderChange,
    key: Option<String>,
    timeout_ms: u64,
}

impl Onboard {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let asks = self.provider.is_none() && !self.non_interactive && terminal::is_attended();
        let change = self.flags.into_change(self.provider.unwrap_or_default());
        let mut setup = Setup {
            assistant: daemon.assistant().await?,
            change,
            key: None,
            timeout_ms: self.verify_timeout_ms,
        };
        if asks {
            setup.interview(daemon).await?;
            first_memory::interview(daemon).await?;
            offer_tables(daemon).await?;
        } else if !setup.change.name.is_empty() {
            if self.api_key_stdin {
                setup.key = Some(read_secret(&setup.key_variable().await?)?);
            }
            if self.verify {
                output::line(setup.check().await?)?;
            }
            setup.save().await?;
        } else if setup.change != ProviderChange::default() {
            return Err(Failure::new(
                "those flags describe a provider, but none is named",
                "Add --provider NAME.",
            ));
        } else if self.verify {
            output::line(setup.check_default().await?)?;
        }
        let may_offer = asks
            && Service::installed(&daemon.state).is_none()
            && Service::of(&daemon.state, Manager::NATIVE)
                .condition()
                .is_ok();
        if self.service
            || may_offer
                && cliclack::confirm("Start Odinn at login, so that schedules run?")
                    .initial_value(true)
                    .interact()?
        {
            drop(setup);
            let installed = super::service::install(daemon, Default::default()).await?;
            output::line(printable(&format!(
                "Service: {}, at {}",
                installed.status.name, installed.gateway
            )))?;
        }
        summarise(daemon).await
    }
}

async fn offer_tables(daemon: &Daemon) -> Result {
    let question = "At a terminal, show tables in place of JSON? Pipes and --json still get JSON.";
    let wants_tables = cliclack::confirm(question).initial_value(true).interact()?;
    let change = odinn_proto::ConfigChange {
        key: "cli.output".into(),
        value: if wants_tables { "human" } else { "json" }.into(),
        confirm_impact: false,
    };
    daemon.client().await?.set_config(change).await?;
    Ok(())
}

impl Setup {
    async fn interview(&mut self, daemon: &Daemon) -> Result {
        cliclack::intro("Setting Odinn up")?;
        let current: ModelList = output::read(&self.assistant.list_models(Empty {}).await?)?;
        let (provider, model) = current.default_model.split_once(':').unwrap_or_default();
        self.choose_provider(provider).await?;
        self.ask_for_key().await?;
        if self.change.models.is_none() {
            self.choose_model(if provider == self.change.name {
                model
            } else {
                ""
            })
            .await?;
        }
        self.change.make_default = true;
        cliclack::note("What is allowed", allowances(daemon).await?)?;
        if !cliclack::confirm("Check it with one short tool call, and save?")
            .initial_value(true)
            .interact()?
        {
            return Err(Failure::new(
                "nothing was saved",
                "Run `odinn onboard` again when you are ready.",
            ));
        }
        cliclack::log::info("Waiting for the model")?;
        cliclack::log::success(self.check().await?)?;
        self.save().await?;
        Ok(cliclack::log::success("Saved")?)
    }

    async fn choose_provider(&mut self, current: &str) -> Result {
        let saved: Vec<ProviderEntry> =
            output::read(&self.assistant.list_providers(Empty {}).await?)?;
        let presets: Vec<CatalogEntry> =
            output::read(&self.assistant.list_presets(Empty {}).await?)?;
        let is_saved = |name: &str| saved.iter().any(|provider| provider.mode.name == name);
        let unsaved = presets
            .iter()
            .filter(|preset| !is_saved(&preset.name))
            .map(|preset| (&*preset.name, &*preset.display_name, &*preset.base_url));
        let choices: Vec<_> = saved
            .iter()
            .map(|saved| (&*saved.mode.name, &*saved.display_name, &*saved.base_url))
            .chain(unsaved)
            .collect();
        let mut menu = cliclack::select("Which provider?").items(&choices).item(
            "",
            "Another",
            "any OpenAI-compatible server",
        );
        if !current.is_empty() {
            menu = menu.initial_value(current);
        }
        self.change.name = match menu.interact()? {
            "" => cliclack::input("A short name for it")
                .default_input("local")
                .interact()?,
            name => name.into(),
        };
        let usual = choices
            .iter()
            .find(|(name, ..)| *name == self.change.name)
            .map_or("http://127.0.0.1:8080/v1", |(.., url)| url);
        if self.change.base_url.is_none() && !usual.starts_with("https:") {
            let prompt = cliclack::input("Its base URL");
            let typed: String = match usual {
                "" => prompt
                    .placeholder("https://RESOURCE.openai.azure.com")
                    .interact()?,
                usual => prompt.default_input(usual).interact()?,
            };
            // A saved URL is listed redacted, so it is sent only if it was changed.
            let is_saved = is_saved(&self.change.name);
            self.change.base_url = Some(typed).filter(|typed| !is_saved || typed != usual);
        }
        Ok(())
    }

    async fn ask_for_key(&mut self) -> Result {
        let entry = self.entry().await?;
        let variable = entry.api_key_env.as_deref().unwrap_or_default();
        let exported = std::env::var(variable)
            .ok()
            .filter(|key| !key.trim().is_empty());
        let question = match (&exported, variable.is_empty(), entry.configured) {
            (_, true, _) => "Its key, if it needs one".into(),
            (Some(_), ..) => format!("Its key (Enter stores {variable} from this shell)"),
            (None, _, true) => "Its key (Enter keeps the present one)".into(),
            (None, _, false) => "Its key".into(),
        };
        let mut prompt = cliclack::password(question).mask('*');
        if exported.is_some() || entry.configured {
            prompt = prompt.allow_empty();
        }
        self.key = Some(prompt.interact()?.trim().to_owned())
            .filter(|key| !key.is_empty())
            .or(exported);
        Ok(())
    }

    /// The chosen one goes first, and the provider's others stay.
    async fn choose_model(&mut self, current: &str) -> Result {
        let entry = self.entry().await?;
        let known: Vec<&str> = entry.models.iter().map(String::as_str).collect();
        let served: Vec<String> = match self.assistant.list_served_models(self.trial()).await {
            Ok(served) => output::read(&served)?,
            Err(status) => cliclack::log::warning(printable(&format!(
                "No list of models: {}",
                status.message()
            )))
            .map(|()| Vec::new())?,
        };
        let usual = if current.is_empty() {
            known.first().copied().unwrap_or_default()
        } else {
            current
        };
        let chosen = pick_model(served.iter().map(String::as_str).collect(), usual)?;
        let others = known
            .into_iter()
            .filter(|&name| entry.saved && name != chosen.trim());
        self.change.models = Some(NameList {
            names: [chosen.trim()]
                .into_iter()
                .chain(others)
                .map(Into::into)
                .collect(),
        });
        Ok(())
    }

    fn trial(&self) -> Trial {
        Trial {
            provider: Some(self.change.clone()),
            key: self.key.clone(),
            timeout_ms: self.timeout_ms,
        }
    }

    /// The provider as it would be saved.
    async fn entry(&mut self) -> Result<ProposedProvider> {
        output::read(&self.assistant.describe_provider(self.trial()).await?)
    }

    /// A provider that names no variable gets one after itself.
    async fn key_variable(&mut self) -> Result<String> {
        let own = format!(
            "ODINN_{}_API_KEY",
            self.change.name.to_uppercase().replace(['.', '-'], "_")
        );
        let variable = self
            .entry()
            .await?
            .api_key_env
            .filter(|named| !named.is_empty());
        Ok(self
            .change
            .api_key_env
            .insert(variable.unwrap_or(own))
            .clone())
    }

    async fn check(&mut self) -> Result<String> {
        if self.key.is_some() {
            self.key_variable().await?;
        }
        let reply = self
            .assistant
            .try_provider(self.trial())
            .await
            .inspect_err(|_| failure::tell("Nothing was saved."))?;
        Ok(quote(&output::read(&reply)?))
    }

    async fn check_default(&mut self) -> Result<String> {
        let list: ModelList = output::read(&self.assistant.list_models(Empty {}).await?)?;
        let default = list
            .models
            .iter()
            .find(|model| model.id == list.default_model);
        let model = default.or(list.models.first());
        let model =
            model.ok_or_else(|| Failure::new("no model is configured", "Run `odinn onboard`."))?;
        let trial = trial_of(
            model.provider.clone(),
            Some(model.model.clone()),
            self.timeout_ms,
        );
        Ok(quote(&output::read(
            &self.assistant.try_provider(trial).await?,
        )?))
    }

    async fn save(&mut self) -> Result {
        let secret = match self.key.clone() {
            Some(value) => Some(Secret {
                name: self.key_variable().await?,
                value,
            }),
            None => None,
        };
        // First, so that a refusal changes no key.
        let saved: SavedProvider =
            output::read(&self.assistant.add_provider(self.change.clone()).await?)?;
        if let Some(secret) = secret {
            self.assistant.set_secret(secret).await?;
        }
        if !saved
            .models
            .default_model
            .starts_with(&format!("{}:", self.change.name))
        {
            output::notices(&["the default model is as it was; --default changes it".into()]);
        }
        Ok(())
    }
}

/// `usual` is only a suggestion: a provider that lists its models, and not that one, no longer has
/// it.
fn pick_model(mut served: Vec<&str>, usual: &str) -> Result<String> {
    if !served.is_empty() {
        served.sort_by_key(|&name| (name != usual, name));
        served.dedup();
        let choices: Vec<_> = served
            .into_iter()
            .map(|name| (name, printable(name), ""))
            .collect();
        let menu = cliclack::select("Which model? (type to filter)")
            .items(&choices)
            .item("", "Another", "type its name");
        match menu.filter_mode().max_rows(VISIBLE_ROWS).interact()? {
            "" => {}
            listed => return Ok(listed.into()),
        }
    }
    let prompt = cliclack::input("The model's name");
    Ok(if usual.is_empty() {
        prompt
    } else {
        prompt.default_input(usual)
    }
    .interact()?)
}

fn quote(check: &ProviderCheck<ModelAnswer>) -> String {
    let ModelAnswer {
        provider,
        model,
        content,
        ..
    } = &check.reply;
    let answer = output::excerpt(content);
    let tools = check.warning.as_deref().unwrap_or("It can call tools.");
    printable(&format!("{provider}:{model} answered: {answer}\n{tools}"))
}

/// What a model may do under the policy in force.
async fn allowances(daemon: &Daemon) -> Result<String> {
    let tools: Vec<ToolEntry> = output::read(
        &daemon
            .client()
            .await?
            .list_tools(ToolName { name: None })
            .await?,
    )?;
    let names = |allowed: bool, only_reads: Option<bool>| {
        let offered = tools
            .iter()
            .filter(|tool| tool.for_models && tool.allowed == allowed);
        let chosen =
            offered.filter(|tool| only_reads.is_none_or(|reads| tool.safety.retry_safe == reads));
        let names: Vec<_> = chosen.map(|tool| tool.name.as_str()).collect();
        names
            .chunks(4)
            .map(|row| format!("\n  {}", row.join(", ")))
            .collect::<String>()
    };
    let groups = [
        (
            "The model may read, and what it reads goes to the provider:",
            names(true, Some(true)),
        ),
        (
            "It asks first, unless it only notes down what you typed:",
            names(true, Some(false)),
        ),
        ("Turned off:", names(false, None)),
    ];
    let listed = groups
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(heading, names)| format!("{heading}{names}\n"));
    Ok(listed.collect::<String>() + "Change this with `odinn config capability`.")
}

async fn summarise(daemon: &Daemon) -> Result {
    let status: Installation = output::read(&daemon.client().await?.status(Empty {}).await?)?;
    let model = status.models.default_model.as_str();
    let keyless = status.providers.iter().find(|provider| {
        !provider.mode.configured && model.starts_with(&format!("{}:", provider.mode.name))
    });
    let next = match keyless {
        _ if model.is_empty() => {
            "Next: run `odinn onboard` in a terminal, or give it --provider.".into()
        }
        Some(provider) => {
            format!(
                "Next: store its key with `odinn config secret set {}`.",
                provider.api_key_env
            )
        }
        None => "Next: run `odinn chat` in a folder of yours.".into(),
    };
    let model = if model.is_empty() { "none" } else { model };
    let allowed = if terminal::is_attended() {
        String::new()
    } else {
        allowances(daemon).await? + "\n"
    };
    output::line(printable(&format!(
        "State: {}\nModel: {model}\n{allowed}{next}",
        status.state
    )))
}
