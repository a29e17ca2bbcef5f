//! The `Modules` service: the advanced services and the plugin modules.

use odinn_core::{
    error::{Error, Result},
    json::{self, Written},
};
use odinn_domains::experimental::Experimental;
use odinn_proto::{self as proto, Id, modules_server::Modules};
use serde_json::{Value, json};
use tonic::Request;

use super::{
    RpcDoor,
    convert::{self, ACTOR, RpcResult},
};
use crate::{admin::settings, extensions::graphs};

#[tonic::async_trait]
impl Modules for RpcDoor {
    async fn invoke(&self, request: Request<proto::Invocation>) -> RpcResult {
        self.answer(self.invoke_with_files(request.into_inner()))
            .await
    }

    async fn submit_graph(&self, request: Request<proto::PlanRequest>) -> RpcResult {
        let proto::PlanRequest { plan, workspace } = request.into_inner();
        let file = plan.unwrap_or_default();
        self.answer(async {
            let written = Written::parse(&file.origin, &file.text)?;
            let submitted = graphs::submit(
                &self.services,
                &written.object()?,
                None,
                convert::caller(workspace),
            )
            .await;
            submitted.map_err(|error| written.locate(error))
        })
        .await
    }

    async fn list_graphs(&self, request: Request<proto::GraphFilter>) -> RpcResult {
        let proto::GraphFilter { status, job, limit } = request.into_inner();
        let filter = json::decode(&json::to_object(
            &json!({"status": status, "parentRunId": job, "limit": limit}),
        ));
        self.answer(async { graphs::list(&self.services, filter?).await })
            .await
    }

    async fn get_graph(&self, request: Request<Id>) -> RpcResult {
        self.answer(graphs::get(&self.services, &request.get_ref().id))
            .await
    }

    async fn cancel_graph(&self, request: Request<Id>) -> RpcResult {
        self.answer(graphs::cancel(&self.services, ACTOR, &request.get_ref().id))
            .await
    }

    async fn list_features(&self, request: Request<proto::FeatureName>) -> RpcResult {
        let flags: Experimental = *self.services.config.settings().get();
        let features = request.into_inner().id.map_or(Ok(flags.features()), |id| {
            flags.feature(&id).map(|one| vec![one])
        });
        self.answer(async { Ok(json!({"ok": true, "features": features?})) })
            .await
    }

    async fn switch_feature(&self, request: Request<proto::FeatureChange>) -> RpcResult {
        let proto::FeatureChange {
            id,
            enabled,
            confirm_impact,
        } = request.into_inner();
        self.answer(settings::switch_feature(
            &self.services,
            convert::editor(confirm_impact),
            &id,
            enabled,
        ))
        .await
    }
}

impl RpcDoor {
    async fn invoke_with_files(
        &self,
        proto::Invocation { call, files }: proto::Invocation,
    ) -> Result<Value> {
        let mut request = convert::run(call.unwrap_or_default())?;
        let mut sources = Vec::new();
        for proto::InputFile {
            field,
            in_list,
            file,
        } in &files
        {
            let Some(file) = file else { continue };
            let written = Written::parse(&file.origin, &file.text)?;
            let slot = request.input.entry(field).or_insert(json!([]));
            let content = written.object()?.into();
            let place = match slot.as_array_mut().filter(|_| *in_list) {
                Some(list) => {
                    list.push(content);
                    format!("{field}[{}]", list.len() - 1)
                }
                None => {
                    *slot = content;
                    field.clone()
                }
            };
            sources.push((place, written));
        }
        let locate = |error: Error| {
            let mut inside = sources
                .iter()
                .filter_map(|(place, written)| Some(written.locate(error.inside(place)?)));
            inside.next().unwrap_or_else(|| error.clone())
        };
        self.services
            .executor
            .invoke(&request.tool, request.input, request.caller)
            .await
            .map_err(locate)
    }
}
