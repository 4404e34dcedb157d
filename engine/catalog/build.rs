//! Lists the components in `policies/dist`, so that the crate can embed them.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    const DIST: &str = "../../policies/dist";
    println!("cargo::rerun-if-changed={DIST}");
    let mut names = Vec::new();
    for entry in fs::read_dir(DIST)? {
        names.extend(
            entry?.file_name().to_str().and_then(|name| name.strip_suffix(".wasm")).map(str::to_owned),
        );
    }
    names.sort();
    let mut list = String::from("&[");
    for name in names {
        write!(
            list,
            r#"("{name}", include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/{DIST}/{name}.wasm"))),"#
        )?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("builtins.rs"), list + "]")?)
}
