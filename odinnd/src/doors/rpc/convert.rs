//! Between protocol messages and the daemon's own types.

use futures_util::{Stream, StreamExt, stream::BoxStream};
use odinn_core::{
    audit,
    error::{Error, Kind, Result},
    json::{self, Object, Written},
    secrets::Secrets,
    text,
};
use odinn_engine::{
    gate::{self, Capabilities, Capability},
    runs::{self, Caller},
};
use odinn_proto::{self as proto, Chunk, Document, JsonText, NEXT_ACTION};
use serde::Serialize;
use tonic::{Code, Response, Status, metadata::MetadataValue};

use super::RpcDoor;
use crate::{
    admin::{settings, settings::Editor},
    doors::http,
};

/// A status travels in a header of limited size, where a byte may take three.
const MAX_LAST_WORDS_BYTES: usize = 3000;

pub const ACTOR: &str = "cli";

pub type RpcResult<T = Document> = Result<Response<T>, Status>;
pub type Chunks = BoxStream<'static, Result<Chunk, Status>>;

impl RpcDoor {
    pub(super) async fn answer<T: Serialize>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> RpcResult {
        self.verdict(work, |_| true).await
    }

    /// For a report that is printed whether or not its check `passed`.
    pub(super) async fn verdict<T: Serialize>(
        &self,
        work: impl Future<Output = Result<T>>,
        passed: impl FnOnce(&T) -> bool,
    ) -> RpcResult {
        let report = match work.await {
            Ok(report) => report,
            Err(error) => {
                let Some(pending) = error.reply.as_ref().filter(|_| error.kind == Kind::Pending)
                else {
                    return Err(self.refuse(error));
                };
                let notices = vec![format!("{error}. {}", error.next_action())];
                return Ok(Response::new(Document {
                    json: pending.to_string(),
                    notices,
                    failed: false,
                }));
            }
        };
        Ok(Response::new(Document {
            json: json::to_string(&report),
            notices: self.notices(),
            failed: !passed(&report),
        }))
    }

    pub(super) fn chunks(
        &self,
        pieces: impl Stream<Item = Result<String>> + Send + 'static,
    ) -> RpcResult<Chunks> {
        let secrets = self.services.secrets.clone();
        let chunks = pieces.map(move |piece| match piece {
            Ok(piece) => Ok(Chunk { data: piece.into() }),
            Err(error) => Err(status(&error, &secrets)),
        });
        Ok(Response::new(chunks.boxed()))
    }

    pub(super) fn refuse(&self, error: Error) -> Status {
        status(&error, &self.services.secrets)
    }

    pub(super) fn notices(&self) -> Vec<String> {
        let problem = self.services.config.current().problem.clone();
        Vec::from_iter(problem.map(|problem| {
            format!(
                "the last good settings are in force: {}",
                self.services.secrets.redactor().describe(&problem)
            )
        }))
    }
}

pub fn status(error: &Error, secrets: &Secrets) -> Status {
    let code = match error.kind {
        Kind::Invalid => Code::InvalidArgument,
        Kind::Busy => Code::ResourceExhausted,
        Kind::Conflict | Kind::Pending => Code::FailedPrecondition,
        Kind::NotFound => Code::NotFound,
        Kind::Policy | Kind::Forbidden => Code::PermissionDenied,
        Kind::Timeout => Code::DeadlineExceeded,
        Kind::Remote | Kind::Unavailable => Code::Unavailable,
        Kind::Uncertain => Code::Aborted,
        Kind::Internal => {
            tracing::error!("a command failed: {error}");
            Code::Internal
        }
    };
    let mut cause = secrets.redactor().describe(error);
    if let Some(last_words) = &error.last_words {
        let shown = text::first_bytes(last_words, MAX_LAST_WORDS_BYTES);
        let notice = if shown.len() < last_words.len() {
            "… (cut; `odinn ask` prints it whole)"
        } else {
            ""
        };
        cause += &format!("\nThe model's last words: {shown}{notice}");
    }
    let mut status = Status::new(code, cause);
    status.metadata_mut().insert_bin(
        NEXT_ACTION,
        MetadataValue::from_bytes(error.next_action().as_bytes()),
    );
    status
}

pub fn caller(workspace: String) -> Caller {
    Caller {
        workspace: (!workspace.is_empty()).then(|| workspace.into()),
        ..Caller::named(ACTOR)
    }
}

pub fn editor(impact_confirmed: bool) -> Editor {
    Editor {
        actor: ACTOR,
        impact_confirmed,
    }
}

pub fn input(text: Option<JsonText>) -> Result<Object> {
    text.map_or(Ok(Object::new()), |JsonText { text, origin }| {
        Written::parse(&origin, &text)?.object()
    })
}

pub fn run(request: proto::RunRequest) -> Result<runs::Request> {
    Ok(runs::Request {
        id: request.id.map(TryInto::try_into).transpose()?,
        tool: request.tool,
        input: input(request.input)?,
        caller: caller(request.workspace),
        reason: request.reason,
    })
}

pub fn preview(request: proto::PreviewRequest) -> Result<gate::PreviewRequest> {
    let capabilities = |list: Option<proto::CapabilityList>| -> Result<Option<Capabilities>> {
        list.map(|list| list.ids.iter().map(|id| Capability::parse(id)).collect())
            .transpose()
    };
    Ok(gate::PreviewRequest {
        tool_name: request.tool,
        input: Some(input(request.input)?),
        parent_capabilities: capabilities(request.parent)?,
        requested_capabilities: capabilities(request.requested)?,
        skill_capabilities: capabilities(request.skill)?,
        mcp_capabilities: capabilities(request.mcp)?,
    })
}

pub fn surface(change: proto::SecurityChange) -> settings::Surface {
    settings::Surface {
        name: change.surface,
        enabled: change.enabled,
        allow_private_network: change.allow_private_network,
        allowed_domains: change.allowed_domains.map(|list| list.domains),
        blocked_domains: change.blocked_domains.map(|list| list.domains),
        require_approval: change.require_approval,
    }
}

pub fn filter(request: proto::AuditRequest) -> audit::Filter {
    let proto::AuditRequest {
        q,
        r#type: kind,
        tool,
        actor,
        outcome,
        from,
        to,
        ..
    } = request;
    audit::Filter {
        q,
        kind,
        tool,
        actor,
        outcome,
        from,
        to,
    }
}

pub fn gateway_options(request: proto::GatewayRequest) -> Result<http::Options> {
    Ok(http::Options {
        port: request
            .port
            .map(u16::try_from)
            .transpose()
            .map_err(|error| Error::invalid_field("port", error))?,
        workspace: request.workspace.map(Into::into),
        fallback_workspace: request.fallback_workspace.map(Into::into),
    })
}

pub fn gateway_request(options: &http::Options) -> proto::GatewayRequest {
    let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
    proto::GatewayRequest {
        port: options.port.map(Into::into),
        workspace: options.workspace.as_deref().map(text),
        fallback_workspace: options.fallback_workspace.as_deref().map(text),
    }
}
