//! `units`, which needs no run behind it.

use std::str::FromStr;

use kastellan_input::{Bytes, InputError, Rate, Span};
use wasmtime::Result;

use crate::bindings::wit::units;
use crate::guest::{Guest, clip};

impl Guest {
    fn parse<T: FromStr<Err = InputError>>(&self, text: &str) -> Result<Result<T, String>> {
        self.meter.count_call()?;
        Ok(text.parse().map_err(|InputError(cause)| clip(cause)))
    }
}

impl units::Host for Guest {
    async fn parse_duration(&mut self, text: String) -> Result<Result<u64, String>> {
        Ok(self.parse(&text)?.map(|Span(span)| span.as_millis() as u64))
    }

    async fn parse_size(&mut self, text: String) -> Result<Result<u64, String>> {
        Ok(self.parse(&text)?.map(|Bytes(bytes)| bytes))
    }

    async fn parse_rate(&mut self, text: String) -> Result<Result<u64, String>> {
        Ok(self.parse(&text)?.map(|Rate(rate)| rate))
    }
}
