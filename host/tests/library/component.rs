//! Loading the component, and calling it as another host would.

use leasekit::Component;

use crate::{fixture::assert_says, support::component_file};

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
        (EMPTY_COMPONENT, "does not export leasekit:core/worker@0.1.0"),
        (&importing, r#"imports "clock""#),
    ] {
        assert_says(Component::from_bytes(bytes).unwrap_err(), words);
    }
}

#[test]
fn a_component_of_a_later_compatible_version_loads() {
    let mut bytes = std::fs::read(component_file()).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"@0.1.0")).collect();
    assert!(!places.is_empty());
    places.iter().for_each(|at| bytes[at + 5] = b'7');
    Component::from_bytes(&bytes).unwrap();
}

pub mod whole_world {
    wasmtime::component::bindgen!({ path: "wit", world: "leasekit" });
}

/// The library binds only `worker`. This calls the rest as another host would.
#[test]
fn the_store_and_dynamodb_interfaces_work() -> wasmtime::Result<()> {
    use wasmtime::component::{Component, Linker};
    use whole_world::exports::leasekit::core::{
        dynamodb::{OpeningStep, Operation},
        store::*,
    };

    let engine = wasmtime::Engine::default();
    let (mut wasm, compiled) = (wasmtime::Store::new(&engine, ()), Component::from_file(&engine, component_file())?);
    let world = whole_world::Leasekit::instantiate(&mut wasm, &compiled, &Linker::new(&engine))?;
    let (store, dynamodb) = (world.leasekit_core_store(), world.leasekit_core_dynamodb());

    let write = Write {
        key: "a".into(),
        expect: vec![Condition { attribute: "n".into(), equals: None }],
        patch: vec![Change { attribute: "n".into(), edit: Edit::Increment }],
        delete: false,
    };
    let Ok(Outcome::Applied(Some(row))) = store.call_apply(&mut wasm, None, &write)? else { panic!("not applied") };
    assert_eq!(row, r#"{"leaseKey":{"S":"a"},"n":{"N":"1"}}"#);
    assert!(matches!(store.call_apply(&mut wasm, Some(&row), &write)?, Ok(Outcome::Rejected(Some(_)))));

    let call = dynamodb.call_render(&mut wasm, "leases", &Request::Write(write))?;
    assert_eq!(call.operation, Operation::UpdateItem);
    assert_says(call.body, "attribute_not_exists");
    assert!(matches!(dynamodb.call_read_reply(&mut wasm, "leases", Operation::GetItem, 200, b"{}")?, Reply::Missing));

    let (opening, _) = dynamodb.opening().call_start(&mut wasm, "leases")?.unwrap();
    let step =
        dynamodb.opening().call_responded(&mut wasm, opening, 400, br#"{"__type":"ResourceNotFoundException"}"#)?;
    assert!(matches!(step, Ok(OpeningStep::Send(next)) if next.call.operation == Operation::CreateTable));
    let denied = dynamodb.call_failure(&mut wasm, "leases", Operation::CreateTable, "NoCredentials", "none")?;
    assert_eq!(dynamodb.opening().call_failed(&mut wasm, opening, &denied)?.unwrap_err().kind, StoreErrorKind::Denied);
    Ok(())
}
