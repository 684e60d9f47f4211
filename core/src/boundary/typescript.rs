//! Keeps `js/src/engine/messages.ts` in step with the modules, and with the serde forms of what crosses.

use std::{collections::BTreeMap, env, fs};

use ts_rs::{Config, TS, TypeVisitor};

use super::{Machines, Testing};
use crate::{
    base::{Machine, Step},
    lock::ZookeeperAnswer,
};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../js/src/engine/messages.ts");
const HEAD: &str = "// Generated from the core. To update it: LEASEKIT_UPDATE=1 cargo test -p leasekit-core --lib, then format it.\n\
                    import type { Given, Machine, Resource, Rounds } from \"./module.js\";\n";

/// A module or a machine.
pub(super) trait Interface {
    /// Returns its name.
    fn declare(types: &mut Declarations) -> &'static str;
}

impl<A: Interface, B: Interface> Interface for (A, B) {
    fn declare(types: &mut Declarations) -> &'static str {
        A::declare(types);
        B::declare(types)
    }
}

/// By name.
pub(super) struct Declarations(Config, BTreeMap<String, String>);

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        T::visit_generics(self);
        if T::output_path().is_some() && !self.1.contains_key(&T::ident(&self.0)) {
            let lines = T::decl(&self.0);
            let code: Vec<&str> = lines.lines().map(str::trim).filter(|line| !line.starts_with(['/', '*'])).collect();
            self.1
                .insert(T::ident(&self.0), format!("export {}\n", code.join(" ").replace("Array<", "ReadonlyArray<")));
            T::visit_dependencies(self);
        }
    }
}

impl Declarations {
    pub fn name<T: TS + 'static + ?Sized>(&mut self) -> String {
        self.visit::<T>();
        T::name(&self.0)
    }

    pub fn machine<M: Machine<Input: TS + 'static, Action: TS + 'static>>(&mut self) -> String {
        format!("Machine<{}, {}>", self.name::<M::Input>(), self.name::<M::Action>())
    }

    pub fn interface(&mut self, name: &'static str, base: &str, members: &str) -> &'static str {
        let text = match (base, members) {
            ("", _) => format!("export interface {name} {{\n{members}}}\n"),
            (_, "") => format!("export type {name} = {base};\n"),
            _ => format!("export interface {name} extends {base} {{\n{members}}}\n"),
        };
        self.1.insert(name.into(), text);
        name
    }
}

pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let head = words.next().unwrap_or_default().to_owned();
    words.fold(head, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

pub(super) fn member(name: &str, first: &str, arguments: &[(&str, String)], answer: &str) -> String {
    let arguments = arguments.iter().map(|(name, form)| {
        let name = camel_case(name);
        let optional = if form.ends_with("| null") { " | undefined" } else { "" };
        format!("{name}: {}{optional}", form.replace("Array<", "ReadonlyArray<"))
    });
    let answer = if answer == "null" { "void" } else { answer };
    let arguments: Vec<String> = [first.to_owned()].into_iter().filter(|it| !it.is_empty()).chain(arguments).collect();
    format!("{name}({}): {answer};\n", arguments.join(", "))
}

#[test]
fn the_generated_types_are_up_to_date() {
    let mut types = Declarations(Config::new().with_large_int("number"), BTreeMap::new());
    types.visit::<(Step<()>, ZookeeperAnswer)>();
    <(Machines, Testing)>::declare(&mut types);
    let text: String = [HEAD.to_owned()].into_iter().chain(types.1.into_values()).collect();
    if env::var_os("LEASEKIT_UPDATE").is_some() {
        fs::write(PATH, &text).unwrap();
    }
    // Biome has formatted the file since.
    let words = |text: &str| text.replace([' ', '\n', '"', '\'', ',', ';', '(', ')', '|'], "");
    assert!(
        words(&fs::read_to_string(PATH).unwrap()) == words(&text),
        "js/src/engine/messages.ts is out of date; see its first line"
    );
}
