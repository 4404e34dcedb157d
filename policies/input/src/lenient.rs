//! Numbers and booleans that may be in quotes, for `#[serde(deserialize_with = "...")]`.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// A number written as one, or as text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number<T>(pub T);

/// What a number can be read into.
pub trait Numeric: FromStr {
    const NAME: &str;

    fn from_integer(value: i128) -> Option<Self>;

    fn from_float(value: f64) -> Option<Self> {
        (value.fract() == 0.0).then_some(value as i128).and_then(Self::from_integer)
    }
}

macro_rules! whole {
    ($name:literal: $($kind:ty),+) => {$(
        impl Numeric for $kind {
            const NAME: &str = $name;

            fn from_integer(value: i128) -> Option<Self> {
                Self::try_from(value).ok()
            }
        }
    )+};
}

whole!("a whole number": i16, i32, i64);
whole!("a whole number, 0 or more": u8, u16, u32, u64, usize);

impl Numeric for f64 {
    const NAME: &str = "a number";

    fn from_integer(value: i128) -> Option<Self> {
        Some(value as Self)
    }

    fn from_float(value: f64) -> Option<Self> {
        value.is_finite().then_some(value)
    }
}

struct Numbers<T>(PhantomData<T>);

fn or_refuse<T: Numeric, E: Error>(value: Option<T>, given: impl fmt::Debug) -> Result<T, E> {
    value.ok_or_else(|| E::custom(format_args!("{given:?} is not {}, or is out of range", T::NAME)))
}

impl<T: Numeric> Visitor<'_> for Numbers<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::NAME)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<T, E> {
        or_refuse(T::from_integer(value.into()), value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<T, E> {
        or_refuse(T::from_integer(value.into()), value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<T, E> {
        or_refuse(T::from_float(value), value)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        let exact = text.trim().parse().ok().and_then(T::from_integer);
        or_refuse(exact.or_else(|| T::from_float(text.trim().parse().ok()?)), text)
    }
}

impl<'de, T: Numeric> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Numbers(PhantomData)).map(Self)
    }
}

pub fn number<'de, D: Deserializer<'de>, T: Numeric>(from: D) -> Result<T, D::Error> {
    Number::deserialize(from).map(|number| number.0)
}

/// Use it with `#[serde(default)]`.
pub fn optional_number<'de, D: Deserializer<'de>, T: Numeric>(from: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<Number<T>>::deserialize(from)?.map(|number| number.0))
}

pub fn numbers<'de, D: Deserializer<'de>, T: Numeric>(from: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Number<T>>::deserialize(from)?.into_iter().map(|number| number.0).collect())
}

pub fn boolean<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    struct Booleans;

    impl Visitor<'_> for Booleans {
        type Value = bool;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("true or false")
        }

        fn visit_bool<E: Error>(self, value: bool) -> Result<bool, E> {
            Ok(value)
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
            text.trim()
                .to_ascii_lowercase()
                .parse()
                .map_err(|_| E::custom(format_args!("{text:?} is not true or false")))
        }
    }

    from.deserialize_any(Booleans)
}
