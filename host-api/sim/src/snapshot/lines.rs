//! A snapshot as JSON with one partition a line, so that two snapshots can be compared.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::Snapshot;

impl Snapshot {
    pub fn to_lines(&self) -> serde_json::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut text, OnePerLine::default()))?;
        text.push(b'\n');
        Ok(text)
    }
}

/// Starts a line for each top-level key, and for each object in a list.
#[derive(Default)]
struct OnePerLine {
    depth: usize,
    in_list: bool,
}

impl Formatter for OnePerLine {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.in_list = true;
        if first { Ok(()) } else { out.write_all(b",") }
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        if self.in_list { write!(out, "\n{:1$}{{", "", self.depth) } else { out.write_all(b"{") }
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.in_list = false;
        match (first, self.depth) {
            (true, _) => Ok(()),
            (false, 1) => out.write_all(b",\n "),
            (false, _) => out.write_all(b","),
        }
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        out.write_all(b"}")
    }
}
