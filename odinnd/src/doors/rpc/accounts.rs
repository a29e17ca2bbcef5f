//! The calls about mail and calendar accounts.

use futures_util::{
    FutureExt, StreamExt, future,
    stream::{self, BoxStream},
};
use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_proto::{AccountChange, Document, IntegrationChange};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::oneshot;
use tonic::Status;

use super::{RpcDoor, convert};
use crate::admin::settings::{
    self,
    accounts::{self, Kind},
};

pub type Documents = BoxStream<'static, Result<Document, Status>>;

#[derive(Deserialize)]
struct Name {
    name: String,
}

impl RpcDoor {
    pub(super) async fn change<T: Kind<Fields: DeserializeOwned>>(
        &self,
        change: AccountChange,
    ) -> Result<Value> {
        let editor = convert::editor(change.confirm_impact);
        let fields = convert::input(change.fields)?;
        let Name { name } = json::decode(&fields)?;
        let list = match change.step.as_str() {
            "add" => accounts::add::<T>(&self.services, editor, json::decode(&fields)?).await?,
            "remove" => accounts::remove::<T>(&self.services, editor, name).await?,
            "test" => return accounts::test::<T>(&self.services, name).await,
            _ => return Err(Error::invalid_field("step", "expected add, test or remove")),
        };
        Ok(json::to_value(&list))
    }

    /// Dropping the stream ends the wait.
    pub(super) fn graph_login(&self, request: IntegrationChange) -> Documents {
        let services = self.services.clone();
        let (show, invitation) = oneshot::channel();
        let signing_in = async move {
            let saving = async {
                let login = json::decode(&convert::input(request.fields)?)?;
                let editor = convert::editor(request.confirm_impact);
                settings::sign_in_to_graph(&services, editor, login, |invitation| {
                    drop(show.send(document(invitation)))
                })
                .await
            };
            saving
                .await
                .map(|saved| document(&saved))
                .map_err(|error| convert::status(&error, &services.secrets))
        };
        let invitation = invitation
            .into_stream()
            .filter_map(|shown| future::ready(shown.ok().map(Ok)));
        stream::select(invitation, signing_in.into_stream()).boxed()
    }
}

fn document(value: &impl Serialize) -> Document {
    Document {
        json: json::to_string(value),
        ..Document::default()
    }
}
