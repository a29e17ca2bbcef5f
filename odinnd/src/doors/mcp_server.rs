//! Odinn's tools for editors and coding agents. Such a caller is a model, and has a model's
//! authority.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use odinn_assistant::agent;
use odinn_core::{
    error::Result,
    json::{self, Object},
    text,
};
use odinn_domains::{models::wire_name, outside::web::parse_url};
use odinn_engine::{
    gate::Policy,
    runs::{Caller, Exposure, ModelsChoice, Product, Request, Tool},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
    },
    service::RequestContext,
    transport::async_rw::AsyncRwTransport,
};
use tokio::io::DuplexStream;

use crate::services::Services;

const MAX_NAME_CHARS: usize = 64;

const INSTRUCTIONS: &str = "Every call is checked by the owner's policy and recorded. Paths are relative to the workspace. \
    A call that changes something waits until the owner answers it in Odinn's console, or with `odinn approve`.";

struct Session {
    services: Arc<Services>,
    workspace: PathBuf,
    /// Odinn cannot know what else its caller has read, so that counts as private from the start.
    exposure: Mutex<Exposure>,
}

/// Speaks MCP on `pipe` until that closes, or the daemon stops.
pub async fn serve(services: Arc<Services>, workspace: PathBuf, pipe: DuplexStream) {
    let stop = services.stop.child_token();
    let (reading, writing) = tokio::io::split(pipe);
    let reading = json::checked_rpc_lines(reading, odinn_proto::MAX_REQUEST_BYTES);
    let transport = AsyncRwTransport::new_server(reading, writing)
        .with_max_line_length(odinn_proto::MAX_REQUEST_BYTES);
    let session = Session {
        services,
        workspace,
        exposure: Mutex::new(Exposure::PRIVATE),
    };
    if let Ok(running) = session.serve_with_ct(transport, stop).await {
        running.waiting().await.ok();
    }
}

impl ServerHandler for Session {
    fn get_info(&self) -> ServerConfig {
        let me = Implementation::new("odinn", odinn_proto::VERSION);
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(me)
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let registry = &self.services.executor.registry;
        let settings = self.services.config.settings();
        let permitted = registry
            .declarations()
            .into_iter()
            .filter(|tool| settings.get::<Policy>().permits(tool).is_ok());
        let listed = permitted.filter_map(|tool| {
            let offered = registry
                .get(tool.name)
                .ok()
                .filter(|tool| tool.is_offered(false))?;
            let schema = json::to_object(&offered.signature()?["function"]["parameters"]);
            // Many clients hand the name straight to a provider, which takes no dots.
            let entry = rmcp::model::Tool::new(wire_name(tool.name), tool.description, schema);
            Some(entry.with_annotations(ToolAnnotations::new().read_only(tool.safety.retry_safe)))
        });
        Ok(ListToolsResult::with_all_items(listed.collect()))
    }

    async fn call_tool(
        &self,
        asked: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.services.executor.registry.meant_by(&asked.name);
        let tool = tool.map_err(|_| ErrorData::invalid_params("there is no such tool", None))?;
        let client = context
            .client_info()
            .map(|client| client.name.replace(char::is_control, ""))
            .unwrap_or_else(|| "unnamed".into());
        let request = self.request(
            tool,
            asked.arguments.unwrap_or_default(),
            text::first_chars(&client, MAX_NAME_CHARS),
        );
        let outcome = self.services.jobs.see_through(request, context.ct).await;
        if let Ok(product) = &outcome {
            let brought =
                agent::exposure_in(&self.services.executor.readers, &product.assessment).await;
            self.expose(brought.unwrap_or(Exposure::UNTRUSTED));
        }
        Ok(self.tell(tool, outcome).into())
    }
}

impl Session {
    fn exposure(&self) -> std::sync::MutexGuard<'_, Exposure> {
        self.exposure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn expose(&self, more: Exposure) {
        let mut exposure = self.exposure();
        *exposure = *exposure | more;
    }

    fn request(&self, tool: &Tool, mut input: Object, client: &str) -> Request {
        let doubt = tool.take_from_model(&mut input);
        let settings = self.services.config.settings();
        let address = tool
            .offer
            .and_then(|offer| parse_url(input.get(offer.address?)?.as_str()?));
        let choice = ModelsChoice {
            exposure: *self.exposure() | doubt,
            was_offered: tool.is_offered(false),
            has_safe_address: address
                .is_some_and(|url| settings.get::<Policy>().security().web.lists(&url)),
        };
        let caller = Caller {
            workspace: Some(self.workspace.clone()),
            model: Some(choice),
            ..Caller::named(&format!("mcp:{client}"))
        };
        Request::new(tool.declaration.name, input, caller)
    }

    fn tell(&self, tool: &Tool, outcome: Result<Product>) -> CallToolResult {
        let redactor = self.services.secrets.redactor();
        if !matches!(&outcome, Err(error) if error.code == Some(odinn_engine::approvals::DENIED)) {
            self.expose(tool.declaration.content.into());
        }
        match outcome {
            Ok(Product {
                mut output,
                assessment,
            }) => {
                tool.show_to_model(&mut output, &redactor);
                let mut content = vec![ContentBlock::text(output.to_string())];
                let pictures = assessment.pictures.into_iter();
                content.extend(
                    pictures.map(|picture| ContentBlock::image(picture.data, picture.media_type)),
                );
                if assessment.conflict.is_some() {
                    CallToolResult::error(content)
                } else {
                    CallToolResult::success(content)
                }
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!(
                "{}: {}",
                error.code(),
                redactor.describe(&error)
            ))]),
        }
    }
}
