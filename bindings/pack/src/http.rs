//! Composes the compiled `bindings/http` with the component. `bindings/build --http` runs it.

use std::{error::Error, fs};

use wasm_compose::graph::{Component, CompositionGraph, EncodeOptions};
use wit_component::ComponentEncoder;

const INTERFACE: &str = "leasekit:core/machines@0.2.0";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [module, file, core] = &arguments[..] else { return Err("usage: pack-http MODULE FILE COMPONENT".into()) };
    let mut validator = wasmparser::Validator::new();
    let handler = ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    let handler = Component::from_bytes(&mut validator, "handler", handler)?;
    let core = Component::from_bytes(&mut validator, "core", fs::read(core)?)?;
    let (import, _) = handler.import_by_name(INTERFACE).ok_or("the handler does not import machines")?;
    let (export, ..) = core.export_by_name(INTERFACE).ok_or("the component does not export machines")?;

    let mut graph = CompositionGraph::new();
    let (core, handler) = (graph.add_component(core)?, graph.add_component(handler)?);
    let (core, handler) = (graph.instantiate(core)?, graph.instantiate(handler)?);
    graph.connect(core, Some(export), handler, import)?;
    let options = EncodeOptions { define_components: true, export: Some(handler), validate: true };
    Ok(fs::write(file, graph.encode(options)?)?)
}
