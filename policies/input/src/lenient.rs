//! Numbers and booleans that may be in quotes, for `#[serde(deserialize_with = "...")]`.

use std::num::NonZero;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A number written as one, or as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent, bound = "T: Numeric")]
pub struct Number<T>(#[serde(deserialize_with = "number")] pub T);

/// What a number can be read into.
pub trait Numeric: Sized {
    const NAME: &str;

    fn from_json(number: &serde_json::Number) -> Option<Self>;
}

/// `2.0` and `1e3` are whole. Past 2^53 a float may have been rounded, so it is not.
#[inline]
fn whole(number: &serde_json::Number) -> Option<i128> {
    let is_exact = |float: &f64| float.fract() == 0.0 && float.abs() < (1_u64 << 53) as f64;
    number.as_i128().or_else(|| number.as_f64().filter(is_exact).map(|float| float as i128))
}

macro_rules! whole {
    ($name:literal: $($kind:ty),+) => {$(
        impl Numeric for $kind {
            const NAME: &str = $name;

            #[inline]
            fn from_json(number: &serde_json::Number) -> Option<Self> {
                whole(number)?.try_into().ok()
            }
        }
    )+};
}

whole!("a whole number": i16, i32, i64);
whole!("a whole number, 0 or more": u8, u16, u32, u64, usize);

macro_rules! positive {
    ($($kind:ty),+) => {$(
        impl Numeric for NonZero<$kind> {
            const NAME: &str = "a whole number above 0";

            fn from_json(number: &serde_json::Number) -> Option<Self> {
                Self::new(Numeric::from_json(number)?)
            }
        }
    )+};
}

positive!(u32, u64);

impl Numeric for f64 {
    const NAME: &str = "a number";

    fn from_json(number: &serde_json::Number) -> Option<Self> {
        number.as_f64()
    }
}

/// For an error: a list or a table may be long, so it is not quoted.
pub(crate) fn shown(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a table".to_owned(),
        scalar => scalar.to_string(),
    }
}

#[inline]
pub fn number<'de, D: Deserializer<'de>, T: Numeric>(from: D) -> Result<T, D::Error> {
    match Value::deserialize(from)? {
        Value::Number(number) => T::from_json(&number).ok_or_else(|| refusal(number.into(), T::NAME)),
        other => quoted(other),
    }
}

#[cold]
fn quoted<T: Numeric, E: Error>(value: Value) -> Result<T, E> {
    let number = value.as_str().and_then(|text| T::from_json(&text.trim().parse().ok()?));
    number.ok_or_else(|| refusal(value, T::NAME))
}

#[cold]
fn refusal<E: Error>(value: Value, wanted: &str) -> E {
    E::custom(format_args!("{} is not {wanted}, or is out of range", shown(&value)))
}

/// Use it with `#[serde(default)]`.
pub fn optional_number<'de, D: Deserializer<'de>, T: Numeric>(from: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<Number<T>>::deserialize(from)?.map(|number| number.0))
}

pub fn boolean<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    let value = Value::deserialize(from)?;
    let flag = value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok());
    flag.ok_or_else(|| Error::custom(format_args!("{} is not true or false", shown(&value))))
}
