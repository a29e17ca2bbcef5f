//! A server's resources, as two more tools of that server.

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use rmcp::model::{ReadResourceRequestParams, ReadResourceResponse};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    connection::{Connection, MAX_PAGES, failed, wants_input},
    definition::{Definition, Hints},
};

const LIST: &str = "resources/list";
const READ: &str = "resources/read";

#[derive(Deserialize)]
struct Read {
    uri: String,
}

/// None, for a server that has no resources.
pub async fn tools(connection: &Connection) -> Vec<(String, Definition)> {
    let Ok((resources, templates)) = list(connection).await else {
        return Vec::new();
    };
    if resources.is_empty() && templates.is_empty() {
        return Vec::new();
    }
    let define = |name: &str, description: &str, schema: Value, open_world| {
        let definition = Definition::new(
            description.into(),
            &schema,
            Hints {
                read_only: true,
                open_world,
            },
        );
        (
            name.into(),
            Definition {
                is_for_resources: true,
                ..definition
            },
        )
    };
    let by_uri =
        json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    vec![
        define(
            LIST,
            "Lists this server's resources.",
            json!({"type": "object"}),
            false,
        ),
        // A template may take any address.
        define(
            READ,
            "Reads one of this server's resources.",
            by_uri,
            !templates.is_empty(),
        ),
    ]
}

/// In the form of a tool's result.
pub async fn answer(connection: &Connection, tool: &str, arguments: Object) -> Result<Value> {
    if tool == LIST {
        let (resources, templates) = list(connection).await?;
        return Ok(json!({"structuredContent": {"resources": resources, "templates": templates}}));
    }
    let Read { uri } = json::decode(&arguments)?;
    let reading = connection
        .client
        .read_resource_once(ReadResourceRequestParams::new(uri));
    let ReadResourceResponse::Complete(read) = reading.await.map_err(unread)? else {
        return Err(wants_input());
    };
    let blocks = read
        .contents
        .iter()
        .map(|resource| json!({"type": "resource", "resource": resource}));
    Ok(json!({"content": Value::from_iter(blocks)}))
}

async fn list(connection: &Connection) -> Result<(Vec<Value>, Vec<Value>)> {
    if !connection.offers(|capabilities| capabilities.resources.is_some()) {
        return Ok(Default::default());
    }
    let client = &connection.client;
    let resources = client
        .list_all_resources_with_max_pages(MAX_PAGES)
        .await
        .map_err(unread)?;
    // Many servers do not know the method.
    let templates = client
        .list_all_resource_templates_with_max_pages(MAX_PAGES)
        .await;
    let templates = templates.map(|listed| listed.items).unwrap_or_default();
    Ok((
        resources.items.iter().map(json::to_value).collect(),
        templates.iter().map(json::to_value).collect(),
    ))
}

fn unread(error: rmcp::ServiceError) -> Error {
    failed("did not give its resources", &error)
}
