//! `componentize MODULE COMPONENT` wraps a module that was built with the SDK as a component.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let [module, component] = paths.as_slice() else {
        return Err("usage: componentize MODULE COMPONENT".into());
    };
    let bytes =
        wit_component::ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    Ok(fs::write(component, bytes)?)
}
