//! The calls about memory that send or receive a stream.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, future, stream, stream::BoxStream};
use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::memory::meaning::{Progress, Source, models};
use odinn_engine::runs::Request;
use odinn_proto::{self as proto, Chunk, MAX_IMPORT_BYTES, ModelProgress};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Status, Streaming};

use super::{
    RpcDoor,
    convert::{self, ACTOR},
};

pub type Progression = BoxStream<'static, Result<ModelProgress, Status>>;

impl RpcDoor {
    pub(super) async fn import(&self, mut chunks: Streaming<Chunk>) -> Result<Value> {
        let mut file = Vec::new();
        while let Some(chunk) = chunks
            .message()
            .await
            .map_err(|_| Error::invalid("the file broke off"))?
        {
            file.extend(chunk.data);
            if file.len() > MAX_IMPORT_BYTES {
                return Err(Error::invalid(format!(
                    "the file is larger than {} MiB",
                    MAX_IMPORT_BYTES >> 20
                )));
            }
        }
        let file = Arc::new(file);
        let input = json::to_object(&json!({"upload": self.services.library.uploads.offer(&file)}));
        let caller = convert::caller(String::new()).composed();
        let request = Request::new("memory.import", input, caller);
        Ok(self.services.executor.run(request).await?.output)
    }

    /// The stream ends when the model is in place. Dropping it abandons the download.
    pub(super) fn install(&self, request: proto::ModelSource) -> Progression {
        let source = request.folder.map_or_else(
            || Source::Hub(self.services.executor.outbound.clone()),
            |folder| Source::Folder(folder.into()),
        );
        let model = if request.multilingual {
            &models::MULTILINGUAL
        } else {
            &models::ENGLISH
        };
        let services = self.services.clone();
        let activity = self.activity.clone();
        let (report, reports) = watch::channel(Progress::default());
        let installing = async move {
            let tell = move |progress| {
                activity.notify_one();
                report.send_replace(progress);
            };
            let installed = services
                .library
                .meaning
                .install(model, source, &services.audit, ACTOR, tell)
                .await;
            installed
                .err()
                .map(|error| Err(convert::status(&error, &services.secrets)))
        };
        let reports = WatchStream::from_changes(reports)
            .map(|Progress { done, total }| Ok(ModelProgress { done, total }));
        stream::select(reports, installing.into_stream().filter_map(future::ready)).boxed()
    }
}
