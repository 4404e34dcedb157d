//! `kastellan snapshot`: a cluster as JSON, one partition a line, so that two snapshots can be compared.

use std::io::{self, Write};

use kastellan_sim::Snapshot;
use serde::Serialize;
use serde_json::ser::Formatter;

use crate::exit::Exit;
use crate::session::{Session, escape};
use crate::target::Target;
use crate::{launch, output};

pub async fn run(target: &Target) -> anyhow::Result<Exit> {
    let snapshot: Snapshot = match Session::server(target).await? {
        Some(session) => {
            session.get(&format!("/v1/clusters/{}/snapshot", escape(&session.cluster().await?))).await?
        }
        None => {
            let (name, cluster) = target.choose(&target.load_config()?)?;
            launch::capture(target, &name, &cluster).await?.0
        }
    };
    output::write(|out| {
        snapshot.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, OnePerLine::default()))?;
        writeln!(out)
    })?;
    Ok(Exit::Success)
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

    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        out.write_all(output::clean(text).as_bytes())
    }
}
