//! Adding servers, from the command line or from an editor's file.

use std::{collections::BTreeMap, path::PathBuf};

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
    secrets::Redactor,
    text,
};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::Listing;
use crate::{
    admin::settings::{self, Editor},
    extensions::mcp::{
        changed,
        launch::Launch,
        table::{self, Server, SignIn},
    },
    services::Services,
};

const MAX_SERVERS: usize = 64;
/// Where the common clients keep their servers, as JSON pointers.
const PLACES: [&str; 5] = [
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/mcp.servers",
    "/context_servers",
];

pub struct Addition {
    /// With the usual `mcpServers`.
    pub document: Object,
    /// Another program's file, and not what Odinn's own command has put together.
    pub is_import: bool,
    /// Where the operator stands, and their `PATH`.
    pub folder: PathBuf,
    pub search_path: String,
    /// For each stdio server that does not name its own.
    pub variables: BTreeMap<String, String>,
}

impl Addition {
    /// Each server's name, the dotted path of its entry, and what that says. One that is turned off
    /// is left out.
    fn entries(&self) -> Vec<(String, String, Result<Launch>)> {
        let document = Value::Object(self.document.clone());
        let found = PLACES
            .iter()
            .find_map(|place| Some((place, document.pointer(place)?.as_object()?)));
        let Some((place, servers)) = found else {
            return Vec::new();
        };
        let entries = servers.iter().map(|(name, entry)| {
            let field = format!("{}.{name}", place[1..].replace('/', "."));
            let launch = json::decode_field::<Launch>(&field, entry);
            let is_unfit = |mark: char| {
                self.is_import && !mark.is_ascii_alphanumeric() && !"_-".contains(mark)
            };
            let words = Vec::from_iter(name.split(is_unfit).filter(|word| !word.is_empty()));
            (words.join("-"), field, launch)
        });
        entries
            .filter(|(.., launch)| launch.as_ref().map_or(true, Launch::is_wanted))
            .collect()
    }

    fn settle(&self, mut launch: Launch) -> Result<Launch> {
        if let Some(home) = self.variables.get("HOME") {
            launch.expand_home(home);
        }
        launch.settle(&self.folder, &self.search_path)?;
        if launch.command.is_some() {
            launch.env = self
                .variables
                .clone()
                .into_iter()
                .chain(launch.env)
                .collect();
        }
        Ok(launch)
    }
}

/// Starts each once, to read its tools, and accepts those. One that fails is left out.
pub async fn add(services: &Services, editor: Editor, addition: Addition) -> Result<Listing> {
    let wanted = addition.entries();
    let mut taken = table::names(&mut *services.executor.readers.acquire().await?).await?;
    if wanted.is_empty() || taken.len() + wanted.len() > MAX_SERVERS {
        let reason =
            format_args!("expected at least one, and up to {MAX_SERVERS} with those added before");
        return Err(Error::invalid_field("mcpServers", reason));
    }

    let mut listing = Listing::of(Vec::new());
    let mut last_error = None;
    for (name, field, launch) in wanted {
        let adding = async {
            if !text::is_name(&name, "_-", 1..=48) || taken.contains(&name) {
                let reason = "expected a name of up to 48 letters, digits, _ and -, which no other server has";
                return Err(Error::invalid_field(&field, reason)
                    .hint("Choose another, or run `odinn mcp remove` first."));
            }
            let launch = addition
                .settle(launch?)
                .map_err(|error| error.under(&field))?;
            add_one(services, editor, Server::new(name.clone(), launch)).await
        };
        match adding.await {
            Ok(server) => {
                taken.push(name);
                listing.servers.push(server);
            }
            Err(error) => {
                let cause = services.secrets.redactor().describe(&error);
                listing
                    .failures
                    .insert(name, format!("{cause}. {}", error.next_action()));
                listing.ok = false;
                last_error = Some(error);
            }
        }
    }
    match last_error {
        Some(error) if listing.servers.is_empty() && listing.failures.len() == 1 => Err(error),
        _ => Ok(listing),
    }
}

async fn add_one(services: &Services, editor: Editor, mut server: Server) -> Result<Server> {
    let link = services.mcp.link(&server.name);
    let tried = match link.connect(&services.executor, &server).await {
        Ok(reached) => {
            reached.survey(server.launch.patience()).await(&mut server);
            Ok(())
        }
        Err(error) => {
            let refusal = link
                .pass
                .take_refusal()
                .filter(|_| !server.launch.has_own_credential());
            server.sign_in = refusal.map(SignIn::asked_for);
            if server.sign_in.is_some() {
                Ok(())
            } else {
                Err(error)
            }
        }
    };
    link.close();

    // It was tried with its credentials in the clear, which the redactor does not know yet.
    let secrets = server
        .launch
        .take_secrets(&server.name, &services.secrets.redactor());
    if let Err(error) = tried {
        services.mcp.forget(&server.name);
        let known = Redactor::knowing(secrets.iter().map(|(_, value)| value.expose_secret()));
        return Err(error.retold(known.describe(&error)));
    }
    server.accept(None);
    for (variable, value) in secrets {
        settings::set_secret(services, editor, variable, value).await?;
    }
    settings::enable_mcp(services, editor).await?;
    let saving = services.audit.transact(move |db| {
        Box::pin(async move {
            server.save(db).await?;
            let event = changed(editor.actor, "added", &server);
            Ok((server, vec![event]))
        })
    });
    let server = saving.await?;
    services
        .mcp
        .publish(&services.executor, &server.name)
        .await
        .map(|()| server)
}
