//! A setting that is either a table or one value, with the errors of whichever was written.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub enum OrShort<Table, Short> {
    Table(Table),
    Short(Short),
}

impl<'de, Table: Deserialize<'de>, Short: Deserialize<'de>> Deserialize<'de> for OrShort<Table, Short> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Either(PhantomData))
    }
}

struct Either<Table, Short>(PhantomData<(Table, Short)>);

impl<'de, Table: Deserialize<'de>, Short: Deserialize<'de>> Visitor<'de> for Either<Table, Short> {
    type Value = OrShort<Table, Short>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table, or one value with its unit")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(map)).map(OrShort::Table)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Short::deserialize(text.into_deserializer()).map(OrShort::Short)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
        Short::deserialize(number.into_deserializer()).map(OrShort::Short)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        Short::deserialize(number.into_deserializer()).map(OrShort::Short)
    }
}
