//! Turning the plugin modules on and off.

use odinn_core::error::Result;
use odinn_domains::experimental::{Experimental, WARNING};
use serde_json::{Value, json};

use super::{Editor, edit, key::assign, unconfirmed};
use crate::services::Services;

pub async fn switch_feature(
    services: &Services,
    editor: Editor,
    id: &str,
    enabled: bool,
) -> Result<Value> {
    let feature = services
        .config
        .settings()
        .get::<Experimental>()
        .feature(id)?;
    if enabled && !editor.impact_confirmed {
        return Err(unconfirmed(match feature.id {
            "capabilities" => "every direct run of a tool would need a token",
            _ => "an experimental module would be on, which may change or go in any release",
        }));
    }
    edit(services, editor, move |_, document| {
        assign(document, &feature.config_key, enabled.into())
    })
    .await?;
    Ok(json!({"ok": true, "feature": id, "enabled": enabled, "warning": WARNING}))
}
