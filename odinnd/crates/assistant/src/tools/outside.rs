//! Reading the web, GitHub and other nodes. The record keeps digests, counts and
//! fixed words.

use std::sync::Arc;

use odinn_core::{config::Settings, error::Result};
use odinn_domains::outside::{
    Integrations, RemoteContext, World, github, node,
    web::{self, WebSecurity},
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Policy, Safety, Switch},
    runs::{Assessed, Assessment, Call, Input, Keep, Offer, Projection, Tool},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Domains;

pub(super) const RECORD: Projection = Projection {
    input: Keep::Only(&[]),
    output: Keep::Only(&["type", "status", "truncated", "checkCount"]),
    drops_content: true,
};
const WEB_RECORD: Projection = Projection {
    input: Keep::ALL,
    ..RECORD
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct External<T> {
    r#type: &'static str,
    content_trust: &'static str,
    #[serde(flatten)]
    found: T,
}

impl<T> External<T> {
    pub(super) fn of(tool: &'static str, found: T) -> Self {
        Self {
            r#type: tool,
            content_trust: "external-untrusted",
            found,
        }
    }
}

/// What the tools of one integration have in common.
struct Family<'a> {
    world: &'a Arc<World>,
    capabilities: &'static [Capability],
    switch: fn(&Settings) -> bool,
}

pub fn tools(Domains { world, .. }: &Domains) -> Vec<Tool> {
    use Capability as C;
    let family = |capabilities, switch| Family {
        world,
        capabilities,
        switch,
    };
    let code = family(&[C::GITHUB_READ, C::NETWORK_ACCESS, C::SECRET_USE], |all| {
        all.get::<Integrations>().github.enabled
    });
    let nodes = family(&[C::NODE_READ, C::NETWORK_ACCESS, C::SECRET_USE], |all| {
        all.get::<Integrations>().remote_node.enabled
    });
    vec![
        fetch(world),
        external(
            world,
            on_the_web("web.search", "Searches the web."),
            WEB_RECORD,
            |context, input| {
                let security = web_security(&context);
                web::search::search(context, security, input)
            },
        )
        .offered(Offer::of(&["query"]).without_noise(&["type", "source", "fetchedAt"])),
        code.tool(
            "github.repository",
            "Describes a GitHub repository.",
            &["repository"],
            github::repository,
        ),
        code.tool(
            "github.issue",
            "Reads a GitHub issue.",
            &["repository", "issueNumber"],
            github::issue,
        ),
        code.tool(
            "github.pull-request",
            "Reads a GitHub pull request.",
            &["repository", "pullNumber"],
            github::pull_request,
        ),
        code.tool(
            "github.checks",
            "Lists the checks of a commit on GitHub.",
            &["repository", "ref"],
            github::checks,
        ),
        nodes.tool(
            "node.status",
            "Asks another node whether it is ready.",
            &["nodeId"],
            node::status,
        ),
        nodes.tool(
            "node.diagnostics",
            "Asks another node for its health checks.",
            &["nodeId"],
            node::diagnostics,
        ),
    ]
}

impl Family<'_> {
    fn tool<
        I: Input,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    >(
        &self,
        name: &'static str,
        description: &'static str,
        fields: &'static [&'static str],
        read: fn(RemoteContext, I) -> F,
    ) -> Tool {
        let declaration = Declaration {
            safety: Safety::REMOTE_READ,
            content: Content::PrivateAndUntrusted,
            switch: Switch {
                is_on: self.switch,
                hint: "See `odinn help config integration`.",
            },

            ..Declaration::reading(name, description, self.capabilities)
        };
        external(self.world, declaration, RECORD, read).offered(Offer::of(fields).transient())
    }
}

fn on_the_web(name: &'static str, description: &'static str) -> Declaration {
    let declaration = Declaration::reading(name, description, &[Capability::NETWORK_ACCESS])
        .or_legacy("web.read");
    Declaration {
        safety: Safety::WEB_READ,
        uses_web: true,
        content: Content::Untrusted,
        ..declaration
    }
}

fn web_security(context: &RemoteContext) -> WebSecurity {
    context.settings.get::<Policy>().security().web.clone()
}

fn fetch(world: &Arc<World>) -> Tool {
    const NAME: &str = "web.fetch";
    let world = world.clone();
    let read = move |call: Call, input| {
        let context = remote_context(&world, &call);
        async move {
            let security = web_security(&context);
            let found = web::fetch(context, security, input).await?;
            let assessment = Assessment {
                pictures: Vec::from_iter(found.picture.clone()),
                ..Assessment::default()
            };
            Ok(Assessed {
                output: External::of(NAME, found),
                assessment,
            })
        }
    };
    let offer = Offer::of(&["url"])
        .addressed_by("url")
        .completed_for_agent_by(|input| super::set_default(input, "maxChars", web::MAX_CHARS))
        .shown_by(super::without_picture)
        .viewed_by(super::views::web_page);
    Tool::reading(
        on_the_web(NAME, "Reads a web page, document or picture."),
        WEB_RECORD,
        read,
    )
    .offered(offer)
}

pub(super) fn remote_context(world: &Arc<World>, call: &Call) -> RemoteContext {
    RemoteContext {
        world: world.clone(),
        settings: call.settings.clone(),
        secrets: call.executor.secrets.clone(),
        is_scheduled: call.caller.schedule.is_some(),
    }
}

pub(super) fn external<
    I: Input,
    O: Serialize + JsonSchema + 'static,
    F: Future<Output = Result<O>> + Send + 'static,
>(
    world: &Arc<World>,
    declaration: Declaration,
    record: Projection,
    read: impl Fn(RemoteContext, I) -> F + Send + Sync + 'static,
) -> Tool {
    let world = world.clone();
    let name = declaration.name;
    Tool::reading(declaration, record, move |call, input| {
        let reading = read(remote_context(&world, &call), input);
        async move { Ok(External::of(name, reading.await?)) }
    })
}
