//! Turns a compiled binding into the files that the npm package ships. `bindings/build` runs it.

use std::{cmp::Reverse, error::Error, fs, path::Path};

use wasm_bindgen_cli_support::Bindgen;

const RECOMPILES: &str = "if (!(module instanceof WebAssembly.Module))";

/// Jest's jsdom hides these two, and Node's own modules still have them. See `js/src/base/platform.ts`.
const TEXT_CODECS: &str = "const { TextEncoder, TextDecoder } = globalThis.TextDecoder ? globalThis : globalThis.process.getBuiltinModule(\"util\");";

const COPIES_TEXT: &str = "let offset = 0;";
/// The glue copies text letter by letter, which is the quickest only while it is short.
const COPIES_LONG_TEXT: &str =
    "if (len > 64 && cachedTextEncoder.encodeInto(arg, mem.subarray(ptr, ptr + len)).read === len) {
WASM_VECTOR_LEN = len;
return ptr;
}
";

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [module, folder] = &arguments[..] else { return Err("usage: pack-js MODULE FOLDER".into()) };
    javascript(module.as_ref(), folder.as_ref())
}

/// wasm-bindgen's glue is bound to one instance for good. Wrapped in a function, it can replace one that trapped.
fn javascript(module: &Path, folder: &Path) -> Outcome {
    let mut output = Bindgen::new()
        .input_path(module)
        .no_modules(true)?
        .omit_default_module_path(true)
        .remove_name_section(true)
        .remove_producers_section(true)
        .generate_output()?;
    // The glue would not know bytes from another realm, such as Node's own inside a test runner's sandbox.
    let js = output.js().replace("arg0 instanceof Uint8Array", "arg0?.[Symbol.toStringTag] === 'Uint8Array'");
    let (start, rest) = js.split_once(COPIES_TEXT).ok_or("wasm-bindgen's passStringToWasm0 has changed")?;
    let js = [start, COPIES_LONG_TEXT, COPIES_TEXT, rest].concat();
    // It would also compile again a module from another realm, as an edge sandbox is given. Ours is always compiled.
    let (before, after) = js.split_once(RECOMPILES).ok_or("wasm-bindgen's initSync has changed")?;
    // Two globals are hidden from it: a finaliser must not call into a trapped instance, and a page has no say.
    let glue = format!(
        "\"use strict\";\nexports.instantiate = function (compiled) {{\nlet FinalizationRegistry, document;\n{TEXT_CODECS}\n\
         {before}if (false){after}\n\
         wasm_bindgen.initSync({{ module: compiled }});\nreturn wasm_bindgen;\n}};\n"
    );
    let wasm = output.wasm_mut().emit_wasm();
    let text = encode(&wasm).replace('\\', r"\\");

    fs::create_dir_all(folder)?;
    replace(&folder.join("core.wasm"), &wasm)?;
    replace(&folder.join("inline.js"), format!("\"use strict\";\nexports.source = \"{text}\";\n").as_bytes())?;
    replace(&folder.join("inline.d.ts"), b"export declare const source: string | object;\n")?;
    // Where compiling from bytes is forbidden, each platform has its own way to import a compiled module.
    for (file, specifier) in [("workerd.mjs", "./core.wasm"), ("edge-light.mjs", "./core.wasm?module")] {
        replace(&folder.join(file), format!("import source from \"{specifier}\";\nexport {{ source }};\n").as_bytes())?;
    }
    replace(&folder.join("glue.d.ts"), b"export declare function instantiate(compiled: object): unknown;\n")?;
    replace(&folder.join("glue.js"), glue.as_bytes())
}

/// All 256 bytes, the commonest first, and then each byte's place among those. A number below 88 is one letter from `#`
/// on. A higher one has `{` or `|` in front, for 88 or 176 more.
///
/// Each byte always gives the same letters and most give one, so gzip does nearly as well as on the bytes themselves.
/// With hex the result is a seventh larger, and with base64 a third. `js/src/engine/loader.ts` decodes it.
fn encode(bytes: &[u8]) -> String {
    let (mut counts, mut places) = ([0_usize; 256], [0; 256]);
    bytes.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let mut commonest: Vec<u8> = (0..=255).collect();
    commonest.sort_by_key(|byte| Reverse(counts[usize::from(*byte)]));
    (0..=255).zip(&commonest).for_each(|(place, byte)| places[usize::from(*byte)] = place);
    let numbers = commonest.iter().copied().chain(bytes.iter().map(|byte| places[usize::from(*byte)]));
    let letters = |number: u8| (number >= 88).then_some(b'z' + number / 88).into_iter().chain([b'#' + number % 88]);
    numbers.flat_map(letters).map(char::from).collect()
}

/// A test that reads the file meanwhile sees all of the old one or all of the new.
fn replace(file: &Path, content: &[u8]) -> Outcome {
    let draft = file.with_extension(format!("{}.part", std::process::id()));
    fs::write(&draft, content)?;
    Ok(fs::rename(draft, file)?)
}
