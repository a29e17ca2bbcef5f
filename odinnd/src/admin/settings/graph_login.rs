//! `odinn config integration login microsoft-graph`.

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::outside::{
    Integrations,
    accounts::config::SCHEDULES_IMPACT,
    graph::sign_in::{App, Invitation},
};
use odinn_proto::replies::IntegrationChanged;
use serde::Deserialize;
use serde_json::json;

use super::{
    Editor, change_integration,
    integrations::{Integration, Step},
    unconfirmed,
};
use crate::services::Services;

/// What is left out stays as it is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GraphLogin {
    client_id: Option<String>,
    tenant: Option<String>,
    allow_schedules: Option<bool>,
}

/// `show` is given what the owner has to do. With its impact confirmed, the integration is turned on.
pub async fn sign_in_to_graph(
    services: &Services,
    editor: Editor,
    login: GraphLogin,
    show: impl FnOnce(&Invitation),
) -> Result<IntegrationChanged> {
    if login.allow_schedules == Some(true) && !editor.impact_confirmed {
        return Err(unconfirmed(SCHEDULES_IMPACT));
    }
    let context = services.remote_context();
    let present = &context.settings.get::<Integrations>().microsoft_graph;
    let app = App {
        client_id: login.client_id.unwrap_or(present.client_id.clone()),
        tenant: login.tenant.unwrap_or(present.tenant.clone()),
    };
    if app.client_id.is_empty() {
        let hint = "Register an app in Microsoft Entra that allows public client flows, and give its id as --client-id.";
        return Err(Error::invalid("Microsoft signs in only to a registered app").hint(hint));
    }
    let invitation = app.invite(&context).await?;
    show(&invitation);
    services
        .world
        .graph_sign_in
        .finish(&context, &app, invitation)
        .await?;

    let mut fields = json!({"clientId": app.client_id, "tenant": app.tenant, "allowSchedules": login.allow_schedules.unwrap_or(present.allow_schedules)});
    if present.account_id().is_empty() {
        fields["accountId"] = "me".into();
        fields["resources"] = json!(["email", "calendar"]);
    }
    let change = |step, fields| {
        change_integration(services, editor, Integration::MicrosoftGraph, step, fields)
    };
    let saved = change(Step::Add, json::to_object(&fields)).await?;
    if editor.impact_confirmed {
        change(Step::Enable, Default::default()).await
    } else {
        Ok(saved)
    }
}
