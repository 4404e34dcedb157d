//! A setting that is either a table or one value, with the errors of whichever was written.

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub enum OrShort<Table, Short> {
    Table(Table),
    Short(Short),
}

impl<'de, Table: Deserialize<'de>, Short: Deserialize<'de>> Deserialize<'de> for OrShort<Table, Short> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a table, or one value with its unit")
            .map(|table| table.deserialize().map(Self::Table))
            .string(|text| Short::deserialize(text.into_deserializer()).map(Self::Short))
            .u64(|number| Short::deserialize(number.into_deserializer()).map(Self::Short))
            .f64(|number| Short::deserialize(number.into_deserializer()).map(Self::Short))
            .deserialize(from)
    }
}
