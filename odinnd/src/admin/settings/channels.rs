//! Adding, switching and removing channels.

use odinn_core::{
    config::LoadedConfig,
    error::{Error, Result},
    json::Object,
};
use serde_json::{Value, json};

use super::{Editor, edit};
use crate::{admin::reports::ChannelList, services::Services};

/// With `fields` that name a `type`, it is added if need be. Without any, it is removed.
pub async fn change_channel(
    services: &Services,
    editor: Editor,
    name: String,
    fields: Option<Object>,
) -> Result<ChannelList> {
    let change = move |_: &LoadedConfig, document: &mut Object| {
        let absent =
            || Error::not_found("channel", &name).hint("`odinn config channel list` lists them.");
        let channels = document
            .entry("channels")
            .or_insert_with(|| json!({}))
            .as_object_mut()
            .ok_or_else(absent)?;
        let Some(fields) = fields else {
            return channels.shift_remove(&name).map(drop).ok_or_else(absent);
        };
        if fields.contains_key("type") {
            channels
                .entry(&name)
                .or_insert_with(|| json!({"enabled": false}));
        }
        channels
            .get_mut(&name)
            .and_then(Value::as_object_mut)
            .ok_or_else(absent)?
            .extend(fields);
        Ok(())
    };
    edit(services, editor, change).await?;
    // To enable one that has failed is to try it again.
    services.config.announce();
    Ok(ChannelList::of(services))
}
