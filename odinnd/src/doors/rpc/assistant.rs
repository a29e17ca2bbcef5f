//! The `Assistant` service: conversations, the inbox, spending, and setting providers up.

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use odinn_assistant::agent;
use odinn_core::{
    error::{self, Error},
    json,
};
use odinn_domains::models::{ModelSettings, listing};
use odinn_engine::runs::Happening;
use odinn_proto::{self as proto, Empty, Id, assistant_server::Assistant};
use serde_json::json;
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, Streaming};

use super::{
    RpcDoor,
    convert::{self, ACTOR, Chunks, RpcResult},
};
use crate::admin::settings::{self, ProviderChange, Trial};

/// Past so many that the model has not had yet, the rest wait in the connection.
const MAX_INTERJECTIONS: usize = 32;

type Happenings = BoxStream<'static, Result<proto::Happening, Status>>;

impl RpcDoor {
    fn follow(
        &self,
        request: proto::RunRequest,
        interjections: mpsc::Receiver<String>,
    ) -> RpcResult<Happenings> {
        let mut request = convert::run(request).map_err(|error| self.refuse(error))?;
        request.caller.is_composed = true;
        let secrets = self.services.secrets.clone();
        let encode = move |happening: Happening| match happening.encode() {
            Ok((event, json)) => Ok(proto::Happening {
                event: event.into(),
                json,
            }),
            Err(error) => Err(convert::status(&error, &secrets)),
        };
        let happenings = self.services.jobs.converse(request, interjections);
        Ok(Response::new(happenings.map(encode).boxed()))
    }
}

#[tonic::async_trait]
impl Assistant for RpcDoor {
    type WatchStream = Happenings;
    type ConverseStream = Happenings;
    type FollowNoticesStream = Chunks;

    async fn watch(&self, request: Request<proto::RunRequest>) -> RpcResult<Happenings> {
        self.follow(request.into_inner(), mpsc::channel(1).1)
    }

    async fn converse(
        &self,
        request: Request<Streaming<proto::Utterance>>,
    ) -> RpcResult<Happenings> {
        let mut utterances = request.into_inner();
        let first = utterances.message().await?.unwrap_or_default();
        let (interject, interjections) = mpsc::channel(MAX_INTERJECTIONS);
        tokio::spawn(async move {
            while let Ok(Some(proto::Utterance { words, .. })) = utterances.message().await
                && interject.send(words).await.is_ok()
            {}
        });
        self.follow(first.start.unwrap_or_default(), interjections)
    }

    async fn latest_session(&self, request: Request<proto::Folder>) -> RpcResult {
        self.answer(agent::latest_session(
            &self.services.executor.readers,
            request.get_ref().path.as_ref(),
        ))
        .await
    }

    async fn inbox(&self, request: Request<proto::InboxRequest>) -> RpcResult {
        self.answer(self.services.inbox(request.get_ref().mark_read))
            .await
    }

    async fn follow_notices(&self, _: Request<Empty>) -> RpcResult<Chunks> {
        let following = self.services.followers.token();
        let lines = self
            .services
            .executor
            .follow_notices()
            .map_ok(move |notice| {
                let _held = &following;
                json::to_string(&notice) + "\n"
            });
        let stop = self.services.stop.clone().cancelled_owned();
        self.chunks(
            lines
                .take_until(stop)
                .chain(stream::iter([Err(Error::shutting_down())])),
        )
    }

    async fn usage(&self, request: Request<proto::UsageRequest>) -> RpcResult {
        let proto::UsageRequest { days, run, session } = request.into_inner();
        let period = json::decode(&json::to_object(
            &json!({"days": days, "runId": run, "sessionId": session}),
        ));
        self.answer(async { self.services.spending(period?).await })
            .await
    }

    async fn list_providers(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async {
            Ok(listing::providers(
                &self.services.config.settings(),
                &self.services.secrets,
            ))
        })
        .await
    }

    async fn list_presets(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async { Ok(listing::presets()) }).await
    }

    async fn add_provider(&self, request: Request<proto::ProviderChange>) -> RpcResult {
        let editor = convert::editor(false);
        self.answer(async {
            settings::save_with_key(&self.services, editor, change(request.into_inner())?, None)
                .await
        })
        .await
    }

    async fn remove_provider(&self, request: Request<Id>) -> RpcResult {
        self.answer(settings::remove_provider(
            &self.services,
            convert::editor(false),
            request.into_inner().id,
        ))
        .await
    }

    async fn list_models(&self, _: Request<Empty>) -> RpcResult {
        self.answer(async { Ok(listing::models(&self.services.config.settings())) })
            .await
    }

    async fn set_default_model(&self, request: Request<Id>) -> RpcResult {
        self.answer(settings::set_default_model(
            &self.services,
            convert::editor(false),
            request.into_inner().id,
        ))
        .await
    }

    async fn set_model_settings(&self, request: Request<proto::ModelChange>) -> RpcResult {
        let proto::ModelChange {
            id,
            settings,
            reset,
        } = request.into_inner();
        let changing = async {
            let settings = model_settings(settings.unwrap_or_default())?;
            settings::set_model_settings(
                &self.services,
                convert::editor(false),
                id,
                settings,
                reset,
            )
            .await
        };
        self.answer(changing).await
    }

    async fn set_secret(&self, request: Request<proto::Secret>) -> RpcResult {
        let proto::Secret { name, value } = request.into_inner();
        self.answer(settings::set_secret(
            &self.services,
            convert::editor(false),
            name,
            value.into(),
        ))
        .await
    }

    async fn describe_provider(&self, request: Request<proto::Trial>) -> RpcResult {
        self.answer(async { trial(request.into_inner())?.describe(&self.services) })
            .await
    }

    async fn list_served_models(&self, request: Request<proto::Trial>) -> RpcResult {
        self.answer(async {
            trial(request.into_inner())?
                .served_models(&self.services, ACTOR)
                .await
        })
        .await
    }

    async fn try_provider(&self, request: Request<proto::Trial>) -> RpcResult {
        let timeout_ms = request.get_ref().timeout_ms;
        self.answer(async {
            trial(request.into_inner())?
                .check(&self.services, ACTOR, timeout_ms)
                .await
        })
        .await
    }
}

fn change(change: proto::ProviderChange) -> error::Result<ProviderChange> {
    Ok(ProviderChange {
        name: change.name,
        base_url: change.base_url,
        api_key_env: change.api_key_env,
        models: change.models.map(|list| list.names),
        r#type: change.r#type,
        transport: change.transport,
        context_tokens: change.context_tokens,
        tools: change.tools.map(|list| list.names),
        price: change.price.map(|price| (price.input, price.output)),
        model_settings: change.model_settings.map(model_settings).transpose()?,
        make_default: change.make_default,
        ..ProviderChange::default()
    })
}

fn model_settings(settings: proto::ModelSettings) -> error::Result<ModelSettings> {
    let proto::ModelSettings {
        reasoning_effort,
        max_tokens,
    } = settings;
    json::decode(&json::to_object(
        &json!({"reasoningEffort": reasoning_effort, "maxTokens": max_tokens}),
    ))
}

fn trial(trial: proto::Trial) -> error::Result<Trial> {
    Ok(Trial {
        change: change(trial.provider.unwrap_or_default())?,
        key: trial.key.map(Into::into),
    })
}
