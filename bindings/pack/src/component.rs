//! Wraps the compiled `bindings/component` as a component. `bindings/build` runs it.

use std::{error::Error, fs};

use wit_component::ComponentEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [module, file] = &arguments[..] else { return Err("usage: pack-component MODULE FILE".into()) };
    let component = ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    // A test that reads the file meanwhile sees all of the old one or all of the new.
    let draft = format!("{file}.{}.part", std::process::id());
    fs::write(&draft, component)?;
    Ok(fs::rename(draft, file)?)
}
