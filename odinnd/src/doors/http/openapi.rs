//! The OpenAPI 3.1 document, from the types that the handlers take and give.

use std::sync::Arc;

use axum::http::Method;
use odinn_core::json::{self, Object};
use odinn_engine::runs::Tool;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    input,
    reply::{Envelope, Reply},
};
use crate::admin::reports::VERSION;

pub struct Operation {
    pub method: Method,
    pub path: &'static str,
    summary: &'static str,
    pub input: Arc<dyn Fn() -> Schema + Send + Sync>,
    success: Box<dyn Fn(&mut SchemaGenerator) -> Value + Send + Sync>,
}

impl Operation {
    pub fn new<I: JsonSchema + 'static, O: Reply + 'static>(
        route: &'static str,
        summary: &'static str,
    ) -> Self {
        let (method, path) = route
            .split_once(' ')
            .expect("a route is a method and a path");
        let method = method.parse().expect("a route starts with a method");
        Self {
            method,
            path,
            summary,
            input: Arc::new(json::input_schema::<I>),
            success: Box::new(O::describe),
        }
    }

    /// A route that takes and gives what `tool` does.
    pub fn of_tool(route: &'static str, tool: &Tool) -> Self {
        let output = tool.output_schema;
        Self {
            input: {
                let schema = tool.input_schema;
                let is_form = tool.tidies();
                let takes_folder = tool.declaration.takes_folder;
                Arc::new(move || {
                    if is_form {
                        json::with_nulls(schema())
                    } else if takes_folder {
                        odinn_engine::runs::with_folder_field(schema())
                    } else {
                        schema()
                    }
                })
            },
            success: Box::new(move |_| json!({"application/json": {"schema": output()}})),
            ..Self::new::<Value, Value>(route, tool.declaration.description)
        }
    }

    pub fn also_taking<I: JsonSchema>(self) -> Self {
        let own = self.input;
        let input = move || {
            let mut schema = own();
            let mut fields = json::to_object(&json::input_schema::<I>().as_value()["properties"]);
            fields.extend(json::to_object(&schema.as_value()["properties"]));
            schema.insert("properties".into(), fields.into());
            schema
        };
        Self {
            input: Arc::new(input),
            ..self
        }
    }

    pub fn taking<I: JsonSchema + 'static>(self) -> Self {
        Self {
            input: Arc::new(json::input_schema::<I>),
            ..self
        }
    }

    pub fn giving<O: Reply + 'static>(self) -> Self {
        Self {
            success: Box::new(O::describe),
            ..self
        }
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let mut input = (self.input)().to_value();
        let mut fields = json::to_object(&input["properties"]);
        let mut required = input["required"].as_array().cloned().unwrap_or_default();
        let mut parameters = Vec::new();
        for name in self
            .path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
        {
            fields.shift_remove(name);
            required.retain(|field| field != name);
            parameters.push(
                json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
            );
        }

        let words = self
            .path
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        let id = [&*self.method.as_str().to_lowercase()]
            .into_iter()
            .chain(words)
            .collect::<Vec<_>>()
            .join("_");
        let mut operation = json!({"operationId": id, "summary": self.summary});
        if input::reads_query(&self.method) {
            parameters.extend(fields.into_iter().map(|(name, schema)| {
                json!({
                    "name": name,
                    "in": "query",
                    "required": required.contains(&name.as_str().into()),
                    "schema": schema,
                })
            }));
        } else if !fields.is_empty() {
            let is_needed = !required.is_empty();
            input["properties"] = fields.into();
            input["required"] = required.into();
            operation["requestBody"] =
                json!({"required": is_needed, "content": {"application/json": {"schema": input}}});
        }
        operation["parameters"] = parameters.into();
        operation["responses"] = json!({
            "2XX": {"description": "Success", "content": (self.success)(schemas)},
            "default": {"description": "Failure", "content": Envelope::describe(schemas)},
        });
        operation
    }
}

pub fn document(operations: &[Operation]) -> Value {
    let settings = SchemaSettings::default()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.for_serialize().into_generator();
    let mut paths = Object::new();
    for operation in operations {
        let method = operation.method.as_str().to_lowercase();
        paths.entry(operation.path).or_insert(Value::Null)[method] =
            operation.describe(&mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Odinn gateway", "version": VERSION, "license": {"name": "MIT", "identifier": "MIT"}},
        "servers": [{"url": "/"}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.take_definitions(true),
        },
    })
}
