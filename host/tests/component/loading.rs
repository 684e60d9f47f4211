//! Loading the component into the library.

use leasekit::Component;

use crate::support::{assert_says, component_file};

const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

#[test]
fn an_unusable_component_names_its_fault() {
    assert_says(Component::from_file("missing.wasm").unwrap_err(), r#""missing.wasm" cannot be read"#);
    let real = std::fs::read(component_file()).unwrap();
    // A type section with one empty instance type, and an import of that type.
    let importing = [EMPTY_COMPONENT, b"\x07\x03\x01\x42\x00", b"\x0a\x0a\x01\x00\x05clock\x05\x00"].concat();
    for (bytes, words) in [
        (&b""[..], "is not WebAssembly"),
        (b"<html>", "is not WebAssembly"),
        (b"\0asm\x01\0\0\0", "is a core WASM module"),
        (&real[..real.len() / 2], "is damaged"),
        (EMPTY_COMPONENT, "does not export leasekit:core/machines@0.2.0"),
        (&importing, r#"imports "clock""#),
    ] {
        assert_says(Component::from_bytes(bytes).unwrap_err(), words);
    }
}

#[test]
fn a_component_of_a_later_compatible_version_loads() {
    let mut bytes = std::fs::read(component_file()).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"@0.2.0")).collect();
    assert!(!places.is_empty());
    places.iter().for_each(|at| bytes[at + 5] = b'7');
    Component::from_bytes(&bytes).unwrap();
}
