//! Keeps `js/src/engine/messages.ts` in step with the serde forms of the core's messages.

use std::{collections::BTreeMap, env, fs};

use ts_rs::{Config, TS, TypeVisitor};

use crate::{
    base,
    fleet::directory,
    kcl, lock, operate, store,
    stores::{dynamodb, postgres},
    worker,
};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../js/src/engine/messages.ts");
const HEAD: &str =
    "// Generated from the core. To update it: LEASEKIT_UPDATE=1 cargo test -p leasekit-core --lib, then format it.\n";

struct Declarations(Config, BTreeMap<String, String>);

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if T::output_path().is_some() && !self.1.contains_key(&T::ident(&self.0)) {
            let lines = T::decl(&self.0);
            let code: Vec<&str> = lines.lines().map(str::trim).filter(|line| !line.starts_with(['/', '*'])).collect();
            self.1
                .insert(T::ident(&self.0), format!("export {}\n", code.join(" ").replace("Array<", "ReadonlyArray<")));
            T::visit_dependencies(self);
        }
    }
}

#[test]
fn the_generated_types_are_up_to_date() {
    let mut types = Declarations(Config::new().with_large_int("number"), BTreeMap::new());
    macro_rules! declare {
        ($($type:ty),*) => { $(types.visit::<$type>();)* };
    }
    declare!(base::Step<()>, store::RoundsInput, store::RoundsAction<(), (), ()>, dynamodb::Call);
    declare!(worker::Settings, worker::Restart, worker::Input, worker::Action, worker::Snapshot, worker::Metric);
    declare!(lock::Settings, lock::Input, lock::Action, lock::ZookeeperAnswer, operate::Job, operate::Error);
    declare!(directory::Holder, directory::Report, postgres::Statement, postgres::Fault);
    declare!(kcl::Task, kcl::Answer, kcl::TakerSettings, kcl::LeasingError);
    let text: String = [HEAD.to_owned()].into_iter().chain(types.1.into_values()).collect();
    if env::var_os("LEASEKIT_UPDATE").is_some() {
        fs::write(PATH, &text).unwrap();
    }
    // Biome has formatted the file since.
    let words = |text: &str| text.replace([' ', '\n', '"', ',', ';', '(', ')', '|'], "");
    assert!(
        words(&fs::read_to_string(PATH).unwrap()) == words(&text),
        "js/src/engine/messages.ts is out of date; see its first line"
    );
}
