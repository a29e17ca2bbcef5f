use std::sync::atomic::Ordering::SeqCst;

use futures_util::{StreamExt, TryStreamExt, stream};
use odinn_core::{
    audit::{Event, EventType, Start},
    error::Error,
    json::{self, Written},
};
use odinn_engine::{gate::Policy, plans::Plan, runs::Ledger};
use odinn_proto::{self as proto, Empty, Id, control_server::Control};
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tonic::{Request, Response, Streaming};

use super::{
    RpcDoor,
    convert::{self, ACTOR, Chunks, RpcResult},
    memory::Progression,
};
use crate::{
    admin::{
        exports::{self, Format},
        reports::{Diagnostics, OperatorStatus},
        settings, short_ids,
    },
    doors::http::Open,
};

#[tonic::async_trait]
impl Control for RpcDoor {
    type FollowLogStream = Chunks;
    type ListRunsStream = Chunks;
    type ListAuditStream = Chunks;
    type FollowAuditStream = Chunks;
    type ExportSessionStream = Chunks;
    type ExportMemoryStream = Chunks;
    type InstallModelStream = Progression;

    async fn open_gateway(
        &self,
        request: Request<proto::GatewayRequest>,
    ) -> RpcResult<proto::Gateway> {
        let already_open = self.gateway.get().is_some();
        let options =
            convert::gateway_options(request.into_inner()).map_err(|error| self.refuse(error))?;
        let open = self
            .gateway
            .open(options)
            .await
            .map_err(|error| self.refuse(error))?;
        Ok(Response::new(proto::Gateway {
            address: open.address(),
            login_link: open.login_link(),
            workspace: self
                .services
                .executor
                .assigned
                .get()
                .to_string_lossy()
                .into(),
            already_open,
            notices: self.notices(),
        }))
    }

    async fn stop(&self, request: Request<proto::StopRequest>) -> RpcResult<proto::Stopping> {
        if let Some(problem) = self.services.config.current().problem.clone()
            && request.get_ref().for_restart
        {
            return Err(self.refuse(problem.within("the daemon was left running")));
        }
        self.services.stop.cancel();
        let gateway = self
            .gateway
            .get()
            .map(|open| convert::gateway_request(&open.options_again()));
        Ok(Response::new(proto::Stopping { gateway }))
    }

    async fn hand_over(&self, _: Request<Empty>) -> RpcResult<Empty> {
        if !self.started_on_demand || self.gateway.get().is_some() {
            return Err(self.refuse(Error::conflict("this daemon was not started on demand")));
        }
        self.services.stop.cancel();
        Ok(Response::new(Empty {}))
    }

    async fn reopen(&self, _: Request<Empty>) -> RpcResult<Empty> {
        self.services
            .reopens
            .fetch_or(!self.services.stop.is_cancelled(), SeqCst);
        self.services.stop.cancel();
        Ok(Response::new(Empty {}))
    }

    async fn note_lifecycle(&self, request: Request<proto::LifecycleNote>) -> RpcResult<Empty> {
        let proto::LifecycleNote { r#type, data } = request.into_inner();
        let noting = async {
            match json::decode_field("type", &r#type.into())? {
                kind @ (EventType::BackedUp | EventType::Updated | EventType::RolledBack) => {
                    self.services
                        .audit
                        .record(vec![Event::standalone(
                            kind,
                            ACTOR,
                            &json::parse_body(data.as_bytes())?,
                        )])
                        .await
                }
                _ => Err(Error::invalid_field(
                    "type",
                    "it is no event of the lifecycle",
                )),
            }
        };
        noting
            .await
            .map(|()| Response::new(Empty {}))
            .map_err(|error| self.refuse(error))
    }

    async fn follow_log(&self, _: Request<Empty>) -> RpcResult<Chunks> {
        let lines = stream::unfold(self.services.log.follow(), async |mut lines| {
            match lines.recv().await {
                Ok(line) => Some((Ok(line.to_string()), lines)),
                Err(RecvError::Lagged(missed)) => {
                    Some((Ok(format!("({missed} lines left out)\n")), lines))
                }
                Err(RecvError::Closed) => None,
            }
        });
        self.chunks(lines.take_until(self.services.stop.clone().cancelled_owned()))
    }

    async fn init(&self, _: Request<Empty>) -> RpcResult {
        let paths = [self.services.state.root(), self.services.config.path()]
            .map(|path| path.to_string_lossy());
        self.answer(async { Ok(json!({"ok": true, "state": paths[0], "configPath": paths[1]})) })
            .await
    }

    async fn status(&self, _: Request<Empty>) -> RpcResult {
        self.answer(OperatorStatus::of(
            &self.services,
            self.gateway.get().map(Open::address),
        ))
        .await
    }

    async fn doctor(&self, _: Request<Empty>) -> RpcResult {
        self.verdict(Diagnostics::of(&self.services, "doctor"), |report| {
            report.ok
        })
        .await
    }

    async fn diagnose(&self, _: Request<Empty>) -> RpcResult {
        self.answer(Diagnostics::of(&self.services, "diagnostics"))
            .await
    }

    async fn find_id(&self, request: Request<proto::ShortId>) -> RpcResult<Id> {
        let found = short_ids::find(&self.services.executor.readers, request.get_ref()).await;
        let id = found.map_err(|error| self.refuse(error))?;
        Ok(Response::new(Id { id }))
    }

    async fn list_tools(&self, request: Request<proto::ToolName>) -> RpcResult {
        let registry = &self.services.executor.registry;
        let settings = self.services.config.settings();
        match request.into_inner().name {
            Some(name) => {
                self.answer(async { registry.describe(settings.get(), &name) })
                    .await
            }
            None => {
                self.answer(async { Ok(registry.describe_all(settings.get())) })
                    .await
            }
        }
    }

    async fn preview(&self, request: Request<proto::PreviewRequest>) -> RpcResult {
        self.answer(async {
            let call = convert::preview(request.into_inner())?;
            Ok(self.services.executor.forecast(call).await)
        })
        .await
    }

    async fn get_config(&self, request: Request<proto::ConfigKey>) -> RpcResult {
        self.answer(async {
            settings::get(&self.services.config, request.get_ref().key.as_deref())
        })
        .await
    }

    async fn set_config(&self, request: Request<proto::ConfigChange>) -> RpcResult {
        let proto::ConfigChange {
            key,
            value,
            confirm_impact,
        } = request.into_inner();
        self.answer(settings::set(
            &self.services,
            convert::editor(confirm_impact),
            key,
            &value,
        ))
        .await
    }

    async fn get_security(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async {
            Ok(self
                .services
                .config
                .settings()
                .get::<Policy>()
                .security()
                .clone())
        })
        .await
    }

    async fn set_security(&self, request: Request<proto::SecurityChange>) -> RpcResult {
        let editor = convert::editor(request.get_ref().confirm_impact);
        self.answer(settings::set_security(
            &self.services,
            editor,
            convert::surface(request.into_inner()),
        ))
        .await
    }

    async fn set_capability(&self, request: Request<proto::CapabilityChange>) -> RpcResult {
        let proto::CapabilityChange {
            capability,
            tool,
            granted,
        } = request.into_inner();
        self.answer(settings::set_capability(
            &self.services,
            convert::editor(false),
            capability,
            tool,
            granted,
        ))
        .await
    }

    async fn change_integration(&self, request: Request<proto::IntegrationChange>) -> RpcResult {
        let proto::IntegrationChange {
            name,
            step,
            fields,
            confirm_impact,
        } = request.into_inner();
        self.answer(async {
            let which = json::decode_field("name", &name.into())?;
            let step = json::decode_field("step", &step.into())?;
            settings::change_integration(
                &self.services,
                convert::editor(confirm_impact),
                which,
                step,
                convert::input(fields)?,
            )
            .await
        })
        .await
    }

    async fn describe_integrations(&self, request: Request<proto::IntegrationName>) -> RpcResult {
        self.answer(async {
            Ok(settings::describe_integrations(
                &self.services,
                json::decode_field("name", &json!(request.get_ref().name))?,
            ))
        })
        .await
    }

    async fn run(&self, request: Request<proto::RunRequest>) -> RpcResult {
        let executor = &self.services.executor;
        let all_pages = request.get_ref().all_pages;
        self.answer(async {
            let request = convert::run(request.into_inner())?;
            if all_pages {
                executor.run_all_pages(request).await
            } else {
                executor.run(request).await
            }
        })
        .await
    }

    async fn call(&self, request: Request<proto::RunRequest>) -> RpcResult {
        self.answer(async {
            let mut request = convert::run(request.into_inner())?;
            // A snapshot is a governed call; the rest are records.
            request.caller.is_composed = !self
                .services
                .executor
                .registry
                .declaration(&request.tool)
                .is_some_and(|tool| tool.changes_files);
            Ok(self.services.executor.run(request).await?.output)
        })
        .await
    }

    async fn export_session(&self, request: Request<proto::SessionExport>) -> RpcResult<Chunks> {
        let format = if request.get_ref().markdown {
            Format::Markdown
        } else {
            Format::Json
        };
        let caller = convert::caller(String::new()).composed();
        self.chunks(exports::session(
            &self.services.executor,
            caller,
            &request.get_ref().id,
            format,
        ))
    }

    async fn export_memory(&self, _: Request<Empty>) -> RpcResult<Chunks> {
        self.chunks(exports::memories(
            &self.services.executor,
            convert::caller(String::new()).composed(),
        ))
    }

    async fn import_memory(&self, request: Request<Streaming<proto::Chunk>>) -> RpcResult {
        self.answer(self.import(request.into_inner())).await
    }

    async fn install_model(&self, request: Request<proto::ModelSource>) -> RpcResult<Progression> {
        Ok(Response::new(self.install(request.into_inner())))
    }

    async fn model_status(&self, _: Request<Empty>) -> RpcResult {
        self.answer(self.services.library.meaning.status()).await
    }

    async fn remove_model(&self, _: Request<Empty>) -> RpcResult {
        let meaning = &self.services.library.meaning;
        self.answer(async {
            meaning
                .remove(&self.services.audit, ACTOR)
                .await
                .and(meaning.status().await)
        })
        .await
    }

    async fn plan(&self, request: Request<proto::PlanRequest>) -> RpcResult {
        let proto::PlanRequest { plan, workspace } = request.into_inner();
        let file = plan.unwrap_or_default();
        self.answer(async {
            let written = Written::parse(&file.origin, &file.text)?;
            let plan = json::decode::<Plan>(&written.object()?)
                .and_then(|plan| plan.check(convert::caller(workspace)));
            plan.map_err(|error| written.locate(error))?
                .run(&self.services.executor)
                .await
        })
        .await
    }

    async fn list_runs(&self, request: Request<proto::Limit>) -> RpcResult<Chunks> {
        self.chunks(self.services.audit.runs(request.get_ref().limit))
    }

    async fn get_run(&self, request: Request<Id>) -> RpcResult {
        self.answer(self.services.audit.run(&request.get_ref().id))
            .await
    }

    async fn get_ledger(&self, request: Request<Id>) -> RpcResult {
        self.answer(Ledger::of(&self.services.audit, &request.get_ref().id))
            .await
    }

    async fn get_ledger_events(&self, request: Request<Id>) -> RpcResult {
        self.answer(async {
            Ok(Ledger::of(&self.services.audit, &request.get_ref().id)
                .await?
                .events)
        })
        .await
    }

    async fn verify_run(&self, request: Request<Id>) -> RpcResult {
        self.verdict(
            Ledger::check(&self.services.audit, &request.get_ref().id),
            |check| check.valid,
        )
        .await
    }

    async fn list_audit(&self, request: Request<proto::AuditRequest>) -> RpcResult<Chunks> {
        let limit = request.get_ref().limit;
        let events = self
            .services
            .audit
            .events(convert::filter(request.into_inner()), limit)
            .await;
        self.chunks(events.map_err(|error| self.refuse(error))?)
    }

    async fn follow_audit(&self, request: Request<proto::AuditRequest>) -> RpcResult<Chunks> {
        let start = request
            .get_ref()
            .limit
            .map_or(Start::After(None), Start::Newest);
        let events = self
            .services
            .audit
            .follow(convert::filter(request.into_inner()), start)
            .await;
        let lines = events
            .map_err(|error| self.refuse(error))?
            .map_ok(|(_, event)| event + "\n");
        self.chunks(lines.take_until(self.services.stop.clone().cancelled_owned()))
    }

    async fn export_audit(&self, request: Request<proto::ExportRequest>) -> RpcResult {
        let audit = self.services.audit.clone();
        let path = request.into_inner().path.into();
        self.answer(
            self.services
                .executor
                .detach(async move { audit.export(path, ACTOR).await }),
        )
        .await
    }

    async fn prune_audit(&self, request: Request<proto::PruneRequest>) -> RpcResult {
        let audit = self.services.audit.clone();
        let scrubber = self.services.scrubber.clone();
        self.answer(self.services.executor.detach(async move {
            let pruned = audit.prune(&request.get_ref().before, ACTOR).await;
            // That folds the log in, which is when the file shrinks.
            scrubber.scrub().await;
            pruned
        }))
        .await
    }

    async fn verify_audit(&self, request: Request<proto::VerifyRequest>) -> RpcResult {
        self.verdict(
            self.services.audit.verify(request.get_ref().allow_unsigned),
            |report| report.valid,
        )
        .await
    }

    async fn rotate_audit_key(&self, _: Request<Empty>) -> RpcResult {
        self.answer(self.services.audit.rotate_key(ACTOR)).await
    }

    async fn reset_audit_head(&self, _: Request<Empty>) -> RpcResult {
        self.verdict(self.services.audit.reset_head(ACTOR), |report| report.valid)
            .await
    }
}
