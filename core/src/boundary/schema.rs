//! Keeps `bindings/machines.schema.json` in step with what the component's `machines` offers.

use std::{env, fs};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::{Machines, typescript::camel_case};
use crate::{
    base::{Bytes, Machine, Step},
    plan::{PackedPlan, Plan},
};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bindings/machines.schema.json");
const DESCRIPTION: &str = "The messages of leasekit:core/machines@0.2.0. Each kind of machine has KIND.settings, and one \
    that steps has KIND.input and KIND.step. A question has KIND.NAME.arguments and KIND.NAME.answer, and a function \
    NAME.arguments and NAME.answer. Later versions add members and cases.";

/// A module or a machine.
pub(super) trait Described {
    /// A module ignores `kind`.
    fn describe(kind: &str, schemas: &mut Schemas);
}

impl<A: Described, B: Described> Described for (A, B) {
    fn describe(kind: &str, schemas: &mut Schemas) {
        A::describe(kind, schemas);
        B::describe(kind, schemas);
    }
}

#[derive(Default)]
pub(super) struct Schemas {
    types: SchemaGenerator,
    messages: Map<String, Value>,
}

impl Schemas {
    pub fn of<T: JsonSchema>(&mut self) -> Schema {
        self.types.subschema_for::<T>()
    }

    /// For a type that a signature gives in its TypeScript form.
    pub fn of_form(&mut self, form: &str) -> Schema {
        match (form, form.strip_prefix("Given<").and_then(|rest| rest.strip_suffix('>'))) {
            (_, Some(name)) => Schema::new_ref(format!("#/$defs/{name}")),
            ("bigint", _) => self.of::<u64>(),
            ("Uint8Array", _) => self.of::<Bytes>(),
            ("Lease[]", _) => self.of::<Vec<crate::kcl::Lease>>(),
            _ => true.into(),
        }
    }

    pub fn add<T: JsonSchema>(&mut self, name: &str) {
        let schema = self.of::<T>();
        self.messages.insert(name.into(), schema.into());
    }

    pub fn machine<M: Machine<Input: JsonSchema, Action: JsonSchema>>(&mut self, kind: &str) {
        self.steps::<M::Input, M::Action>(kind);
    }

    pub fn steps<I: JsonSchema, A: JsonSchema>(&mut self, kind: &str) {
        self.add::<I>(&format!("{kind}.input"));
        self.add::<Step<A>>(&format!("{kind}.step"));
    }

    /// One argument stands alone, and several are the members of an object.
    pub fn function(&mut self, name: &str, mut arguments: Vec<(&str, Schema)>, answer: Schema) {
        let schema = if arguments.len() > 1 {
            let members: Map<_, _> = arguments.into_iter().map(|(name, it)| (camel_case(name), it.into())).collect();
            Some(json_schema!({ "type": "object", "properties": members }))
        } else {
            arguments.pop().map(|(_, schema)| schema)
        };
        self.messages.extend(schema.map(|schema| (format!("{name}.arguments"), schema.into())));
        self.messages.insert(format!("{name}.answer"), answer.into());
    }
}

#[test]
fn the_generated_schema_is_up_to_date() {
    let mut schemas = Schemas::default();
    Machines::describe("", &mut schemas);
    schemas.add::<Plan>("planner.plan.answer");
    schemas.add::<PackedPlan>("pagedPlanner.finish.answer");
    let mut definitions = schemas.types.take_definitions(true);
    definitions.append(&mut schemas.messages);
    // One line for each, so that a change shows which it touches.
    let lines: Vec<String> =
        definitions.iter().map(|(name, schema)| format!("    {}: {schema}", json!(name))).collect();
    let text = format!(
        "{{\n  \"$schema\": \"https://json-schema.org/draft/2020-12/schema\",\n  \"description\": {},\n  \"$defs\": {{\n{}\n  }}\n}}\n",
        json!(DESCRIPTION),
        lines.join(",\n")
    );
    if env::var_os("LEASEKIT_UPDATE").is_some() {
        fs::write(PATH, &text).unwrap();
    }
    assert!(
        fs::read_to_string(PATH).unwrap() == text,
        "the schema is out of date; run this test with LEASEKIT_UPDATE=1"
    );
}
