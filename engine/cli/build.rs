//! Lists the WIT, the SDKs and the templates, so that `kastellan policy` works far from this repository.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

const KIT: [&str; 9] = [
    "wit",
    "policies/Cargo.toml",
    "policies/Cargo.lock",
    "policies/input/Cargo.toml",
    "policies/input/src",
    "policies/sdk/js",
    "policies/sdk/python",
    "policies/sdk/rust",
    "policies/sdk/templates",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for path in KIT {
        println!("cargo::rerun-if-changed=../../{path}");
        collect(path, &mut files)?;
    }
    files.sort();
    let mut list = String::from("&[");
    for file in files {
        write!(list, r#"("{file}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../{file}"))),"#)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("kit.rs"), list + "]")?)
}

fn collect(path: &str, files: &mut Vec<String>) -> io::Result<()> {
    let place = Path::new("../..").join(path);
    if place.is_file() {
        files.push(path.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(place)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !["__pycache__", "node_modules", "target"].contains(&name.as_str()) {
            collect(&format!("{path}/{name}"), files)?;
        }
    }
    Ok(())
}
