use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::error::BoxDynError;
use sqlx::sqlite::{SqliteTypeInfo, SqliteValueRef};
use sqlx::{Decode, Sqlite, Type};

use crate::json::Object;

/// A JSON object in a column, served as it is.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Stored(#[schemars(with = "Object")] Box<RawValue>);

impl Type<Sqlite> for Stored {
    fn type_info() -> SqliteTypeInfo {
        <String as Type<Sqlite>>::type_info()
    }
}

impl Decode<'_, Sqlite> for Stored {
    fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self(RawValue::from_string(
            <String as Decode<Sqlite>>::decode(value)?,
        )?))
    }
}
