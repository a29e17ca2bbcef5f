use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::Object;

/// A JSON object in a column, served as it is.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Stored(#[schemars(with = "Object")] Box<RawValue>);

impl Stored {
    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.0.get())
    }
}

#[cfg(feature = "sqlx")]
mod column {
    use serde_json::value::RawValue;
    use sqlx::{
        Decode, Sqlite, Type,
        error::BoxDynError,
        sqlite::{SqliteTypeInfo, SqliteValueRef},
    };

    use super::Stored;

    impl Type<Sqlite> for Stored {
        fn type_info() -> SqliteTypeInfo {
            <String as Type<Sqlite>>::type_info()
        }
    }

    impl Decode<'_, Sqlite> for Stored {
        fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
            let json = <String as Decode<Sqlite>>::decode(value)?;
            Ok(Self(RawValue::from_string(json)?))
        }
    }
}
