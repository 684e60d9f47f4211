//! The macros that turn one list of signatures into the dispatch, TypeScript's declarations and the JSON Schema.
//!
//! A signature is `name(argument: Type, …) -> Type = expression;`, in which `?` refuses the call. A type that has no
//! TypeScript form, or the wrong one, is followed by `as "that form"`. An answer marked `large` is written in one piece.

/// Answers the call `$name`, or else is `None`.
macro_rules! dispatch {
    ($name:ident, $arguments:ident; $(
        $function:ident($($argument:ident: $type:ty $(as $_form:literal)?),*) -> $answer:ty $(as $_answer:literal)?
            $(, $large:ident)? = $body:expr;
    )*) => {
        match $name {
            $(stringify!($function) => {
                let _names: &[&str] = &[$(stringify!($argument)),*];
                let mut _places = 0..;
                $(let $argument: $type = $crate::boundary::argument($arguments, _names, _places.next().unwrap_or(0))?;)*
                let answer: $answer = $body;
                Some(dispatch!(@write answer $($large)?))
            })*
            _ => None::<W>,
        }
    };
    (@write $answer:ident) => { W::write(&$answer) };
    (@write $answer:ident large) => { W::write_large(&$answer) };
}

/// The members of a TypeScript interface. `$first` comes before each one's arguments.
#[cfg(test)]
macro_rules! signatures {
    ($types:ident, $first:literal; $(
        $function:ident($($argument:ident: $type:ty $(as $form:literal)?),*) -> $answer:ty $(as $answer_form:literal)?
            $(, $large:ident)? = $body:expr;
    )*) => {{
        let members: Vec<String> = vec![$({
            let arguments = [$((stringify!($argument), signatures!(@type $types, $type $(, $form)?))),*];
            let answer = signatures!(@type $types, $answer $(, $answer_form)?);
            $crate::boundary::typescript::member(stringify!($function), $first, &arguments, &answer)
        }),*];
        members.concat()
    }};
    (@type $types:ident, $type:ty) => { $types.name::<$type>() };
    (@type $types:ident, $type:ty, $form:literal) => { String::from($form) };
}

/// Adds the arguments and the answer of each signature to `$schemas`, with `$prefix` before its name.
#[cfg(test)]
macro_rules! described {
    ($schemas:ident, $prefix:expr; $(
        $function:ident($($argument:ident: $type:ty $(as $form:literal)?),*) -> $answer:ty $(as $answer_form:literal)?
            $(, $large:ident)? = $body:expr;
    )*) => {$(
        let arguments = vec![$((stringify!($argument), described!(@type $schemas, $type $(, $form)?))),*];
        let answer = described!(@type $schemas, $answer $(, $answer_form)?);
        $schemas.function(&format!("{}{}", $prefix, stringify!($function)), arguments, answer);
    )*};
    (@type $schemas:ident, $type:ty) => { $schemas.of::<$type>() };
    (@type $schemas:ident, $type:ty, $form:literal) => { $schemas.of_form($form) };
}

/// Makes a type [`Exported`](super::Exported) under a TypeScript name. `steps` says that it is a machine.
macro_rules! exported {
    ($type:ty as $interface:literal $(, $steps:ident $(as $form:literal)?)?, |$it:pat_param, $now:pat_param| { $($questions:tt)* }) => {
        impl<W: $crate::boundary::Wire> $crate::boundary::Exported<W> for $type {
            $(exported!(@$steps);)?

            fn query(&mut self, $now: $crate::Now, name: &str, _arguments: &W) -> Result<W, $crate::boundary::Refusal> {
                let $it = self;
                let unknown = || format!("this machine cannot answer {name:?}; it is a question for another kind").into();
                dispatch!(name, _arguments; $($questions)*).ok_or_else(unknown)
            }
        }

        #[cfg(test)]
        impl $crate::boundary::typescript::Interface for $type {
            fn declare(types: &mut $crate::boundary::typescript::Declarations) -> &'static str {
                let base = exported!(@base types, $type $(, $steps $(, $form)?)?);
                let members = signatures!(types, "now: Now"; $($questions)*);
                types.interface($interface, &base, &members)
            }
        }

        #[cfg(test)]
        impl $crate::boundary::schema::Described for $type {
            fn describe(kind: &str, schemas: &mut $crate::boundary::schema::Schemas) {
                $(exported!(@describe $steps, schemas, kind);)?
                described!(schemas, format_args!("{kind}."); $($questions)*);
            }
        }
    };
    (@describe $steps:ident, $schemas:ident, $kind:ident) => { $schemas.machine::<Self>($kind) };
    (@steps) => {
        fn step(&mut self, now: $crate::Now, input: W) -> Result<W, $crate::boundary::Refusal> {
            $crate::boundary::step(self, now, input)
        }
    };
    (@base $types:ident, $type:ty) => { String::from("Resource") };
    (@base $types:ident, $type:ty, $steps:ident) => { $types.machine::<$type>() };
    (@base $types:ident, $type:ty, $steps:ident, $form:literal) => { String::from($form) };
}

/// Declares a [`Module`](super::Module). A kind is `name(settings: Type, seed) -> Type = expression;`.
macro_rules! module {
    (
        $(#[$doc:meta])* $module:ident;
        kinds { $($kind:ident($settings:tt: $type:ty $(as $form:literal)?, $seed:pat_param) -> $machine:ty = $start:expr;)* }
        functions { $($functions:tt)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $module;

        impl $crate::boundary::Module for $module {
            fn start<W: $crate::boundary::Wire>(
                kind: &str,
                _settings: &W,
                _seed: u64,
            ) -> Result<Option<Box<dyn $crate::boundary::Exported<W>>>, $crate::boundary::Refusal> {
                Ok(match kind {
                    $(stringify!($kind) => {
                        let ($settings, $seed): ($type, u64) = (_settings.read()?, _seed);
                        Some(Box::<$machine>::new($start))
                    })*
                    _ => None,
                })
            }

            fn call<W: $crate::boundary::Wire>(name: &str, _arguments: &W) -> Result<Option<W>, $crate::boundary::Refusal> {
                Ok(dispatch!(name, _arguments; $($functions)*))
            }

            fn kinds() -> Vec<&'static str> {
                vec![$(stringify!($kind)),*]
            }
        }

        #[cfg(test)]
        impl $crate::boundary::typescript::Interface for $module {
            fn declare(types: &mut $crate::boundary::typescript::Declarations) -> &'static str {
                let starts: Vec<String> = vec![$({
                    let settings = signatures!(@type types, $type $(, $form)?);
                    let machine = <$machine as $crate::boundary::typescript::Interface>::declare(types);
                    format!("start(kind: {:?}, settings: Given<{settings}>, seed?: bigint): {machine};\n", stringify!($kind))
                }),*];
                let members = starts.concat() + &signatures!(types, ""; $($functions)*);
                types.interface(concat!(stringify!($module), "Module"), "", &members)
            }
        }

        #[cfg(test)]
        impl $crate::boundary::schema::Described for $module {
            fn describe(_: &str, schemas: &mut $crate::boundary::schema::Schemas) {
                $(
                    schemas.add::<$type>(concat!(stringify!($kind), ".settings"));
                    <$machine as $crate::boundary::schema::Described>::describe(stringify!($kind), schemas);
                )*
                described!(schemas, ""; $($functions)*);
            }
        }
    };
}
