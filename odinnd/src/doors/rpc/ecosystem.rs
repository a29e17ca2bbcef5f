//! The `Ecosystem` service: MCP in both directions, skills, channels, other folders and the
//! targets of notices.

use futures_util::{StreamExt, TryStreamExt};
use odinn_core::json::{self, Written};
use odinn_domains::outside::accounts::config::{Calendar, Mail};
use odinn_domains::{files::workspace, skills::Change};
use odinn_proto::{self as proto, Chunk, Empty, Id, ecosystem_server::Ecosystem};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tonic::{Request, Response, Status, Streaming};

use super::{
    RpcDoor,
    accounts::Documents,
    convert::{self, ACTOR, Chunks, RpcResult},
};
use crate::{
    admin::settings::accounts::AccountList,
    admin::{self, mcp, reports::ChannelList, settings},
    doors::{mcp_server, notices},
};

const PIPE_BYTES: usize = 64 << 10;

#[tonic::async_trait]
impl Ecosystem for RpcDoor {
    type ServeMcpStream = Chunks;

    async fn serve_mcp(&self, request: Request<Streaming<Chunk>>) -> RpcResult<Chunks> {
        let mut incoming = request.into_inner();
        let folder = String::from_utf8_lossy(&incoming.message().await?.unwrap_or_default().data)
            .into_owned();
        let folder = workspace::real_folder(folder.as_ref()).map_err(|error| self.refuse(error))?;
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let (replies, mut requests) = tokio::io::split(ours);
        let serving = mcp_server::serve(self.services.clone(), folder, theirs);
        self.services.executor.spawn(async move {
            let feeding = async {
                while let Ok(Some(chunk)) = incoming.message().await
                    && requests.write_all(&chunk.data).await.is_ok()
                {}
                requests.shutdown().await.ok();
                std::future::pending().await
            };
            tokio::select! {
                () = serving => {}
                () = feeding => {}
            }
        });
        let chunks = ReaderStream::with_capacity(replies, PIPE_BYTES)
            .map_ok(|data| Chunk { data: data.into() });
        Ok(Response::new(chunks.map_err(Status::from).boxed()))
    }

    async fn add_mcp_servers(&self, request: Request<proto::McpAddition>) -> RpcResult {
        let proto::McpAddition {
            file,
            folder,
            search_path,
            variables,
        } = request.into_inner();
        let file = file.unwrap_or_default();
        let adding = async {
            let written = Written::parse(&file.origin, &file.text)?;
            let variables = variables.into_iter().collect();
            let addition = mcp::Addition {
                document: written.object()?,
                is_import: !file.origin.is_empty(),
                folder: folder.into(),
                search_path,
                variables,
            };
            let added = mcp::add(&self.services, convert::editor(false), addition).await;
            added.map_err(|error| {
                if error.field.is_some() && !file.origin.is_empty() {
                    written.locate(error)
                } else {
                    error
                }
            })
        };
        let added = adding.await;
        let advice = added.as_ref().map(mcp::Listing::advice).unwrap_or_default();
        let mut reply = self.verdict(async { added }, |listing| listing.ok).await?;
        reply.get_mut().notices.extend(advice);
        Ok(reply)
    }

    async fn list_mcp_servers(&self, _: Request<Empty>) -> RpcResult {
        self.answer(mcp::list(&self.services)).await
    }

    async fn test_mcp_server(&self, request: Request<Id>) -> RpcResult {
        self.verdict(
            mcp::test(&self.services, ACTOR, request.into_inner().id),
            |listing| listing.ok,
        )
        .await
    }

    async fn accept_mcp_tools(&self, request: Request<proto::McpAcceptance>) -> RpcResult {
        let proto::McpAcceptance { server, tool } = request.into_inner();
        self.answer(mcp::accept(&self.services, ACTOR, server, tool))
            .await
    }

    async fn allow_mcp_tools(&self, request: Request<proto::McpAllowance>) -> RpcResult {
        let proto::McpAllowance {
            server,
            reads,
            tools,
            revoke,
            confirm_impact,
        } = request.into_inner();
        let allowance = mcp::Allowance {
            name: server,
            reads,
            tools,
            revoke,
        };
        self.answer(mcp::allow(
            &self.services,
            convert::editor(confirm_impact),
            allowance,
        ))
        .await
    }

    async fn read_mcp_log(&self, request: Request<Id>) -> RpcResult {
        self.answer(mcp::log(&self.services, &request.into_inner().id))
            .await
    }

    async fn list_mcp_prompts(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async {
            let servers = mcp::Overview::of(&self.services).await?.servers;
            Ok(Vec::from_iter(
                servers.into_iter().flat_map(|server| server.prompts),
            ))
        })
        .await
    }

    async fn begin_mcp_login(&self, request: Request<proto::McpLogin>) -> RpcResult {
        let proto::McpLogin { server, terms } = request.into_inner();
        self.answer(async {
            let terms = json::decode(&convert::input(terms)?)?;
            mcp::begin_login(&self.services, ACTOR, server, terms).await
        })
        .await
    }

    async fn await_mcp_login(&self, request: Request<Id>) -> RpcResult {
        let outcome = mcp::await_login(&self.services, &request.into_inner().id).await;
        let advice = outcome.as_ref().ok().and_then(mcp::Summary::advice);
        let mut reply = self.answer(async { outcome }).await?;
        reply.get_mut().notices.extend(advice);
        Ok(reply)
    }

    async fn end_mcp_login(&self, request: Request<Id>) -> RpcResult {
        self.answer(mcp::logout(&self.services, ACTOR, request.into_inner().id))
            .await
    }

    async fn remove_mcp_server(&self, request: Request<Id>) -> RpcResult {
        self.answer(mcp::remove(&self.services, ACTOR, request.into_inner().id))
            .await
    }

    async fn add_skill(&self, request: Request<proto::SkillSource>) -> RpcResult {
        let path = request.into_inner().path.into();
        self.answer(admin::skills::add(
            &self.services,
            convert::editor(false),
            path,
        ))
        .await
    }

    async fn list_skills(&self, _: Request<Empty>) -> RpcResult {
        self.answer(admin::skills::SkillList::of(&self.services))
            .await
    }

    async fn change_skill(&self, request: Request<proto::SkillChange>) -> RpcResult {
        let proto::SkillChange { name, enabled } = request.into_inner();
        let change = match enabled {
            Some(true) => Change::Enabled,
            Some(false) => Change::Disabled,
            None => Change::Removed,
        };
        self.answer(admin::skills::change(
            &self.services,
            convert::editor(false),
            name,
            change,
        ))
        .await
    }

    async fn list_channels(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async { Ok(ChannelList::of(&self.services)) })
            .await
    }

    async fn list_folders(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async { Ok(settings::FolderList::of(&self.services)) })
            .await
    }

    async fn list_targets(&self, _: Request<Empty>) -> RpcResult {
        self.answer(settings::TargetList::of(&self.services)).await
    }

    async fn add_target(&self, request: Request<proto::JsonText>) -> RpcResult {
        self.answer(async {
            let new = json::decode(&convert::input(Some(request.into_inner()))?)?;
            settings::add_target(&self.services, convert::editor(true), new).await
        })
        .await
    }

    async fn list_accounts(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async { Ok(AccountList::of(&self.services)) })
            .await
    }

    async fn change_account(&self, request: Request<proto::AccountChange>) -> RpcResult {
        let change = request.into_inner();
        if change.is_calendar {
            self.answer(self.change::<Calendar>(change)).await
        } else {
            self.answer(self.change::<Mail>(change)).await
        }
    }

    type SignInToGraphStream = Documents;

    async fn sign_in_to_graph(
        &self,
        request: Request<proto::IntegrationChange>,
    ) -> RpcResult<Documents> {
        Ok(Response::new(self.graph_login(request.into_inner())))
    }

    async fn remove_target(&self, request: Request<Id>) -> RpcResult {
        let name = request.into_inner().id;
        self.answer(settings::remove_target(
            &self.services,
            convert::editor(true),
            name,
        ))
        .await
    }

    async fn test_target(&self, request: Request<Id>) -> RpcResult {
        self.answer(notices::test(&self.services, request.into_inner().id))
            .await
    }

    async fn change_folder(&self, request: Request<proto::FolderChange>) -> RpcResult {
        let proto::FolderChange { name, path, write } = request.into_inner();
        // To name the folder is to accept what that opens.
        let editor = convert::editor(true);
        match path {
            Some(path) => {
                self.answer(settings::add_folder(
                    &self.services,
                    editor,
                    name,
                    path.into(),
                    write,
                ))
                .await
            }
            None => {
                self.answer(settings::remove_folder(&self.services, editor, name))
                    .await
            }
        }
    }

    async fn change_channel(&self, request: Request<proto::ChannelChange>) -> RpcResult {
        let proto::ChannelChange { name, fields } = request.into_inner();
        let fields = fields.map(|text| convert::input(Some(text))).transpose();
        self.answer(async {
            settings::change_channel(&self.services, convert::editor(false), name, fields?).await
        })
        .await
    }
}
