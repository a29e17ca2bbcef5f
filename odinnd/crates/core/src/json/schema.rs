//! Schemas that stand alone, with no references to resolve.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};

pub fn input_schema<T: JsonSchema>() -> Schema {
    standalone::<T>(SchemaSettings::default().for_deserialize())
}

pub fn output_schema<T: JsonSchema>() -> Schema {
    standalone::<T>(SchemaSettings::default().for_serialize())
}

fn standalone<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // It is the name of the Rust type.
    schema.remove("title");
    schema
}
