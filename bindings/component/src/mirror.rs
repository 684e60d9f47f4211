//! Conversions between the core's types and those of the typed interfaces.

use std::{borrow::Cow, convert::identity};

use leasekit_core::store::*;

use crate::wit::store as s;

/// `Into`, but for types that belong to other crates.
pub trait Convert<T> {
    fn convert(self) -> T;
}

impl<A: Convert<B>, B> Convert<Option<B>> for Option<A> {
    fn convert(self) -> Option<B> {
        self.map(Convert::convert)
    }
}

impl<A: Convert<B>, B> Convert<Vec<B>> for Vec<A> {
    fn convert(self) -> Vec<B> {
        self.into_iter().map(Convert::convert).collect()
    }
}

macro_rules! by_into {
    ($($from:ty => $to:ty),*) => {
        $(impl Convert<$to> for $from {
            fn convert(self) -> $to {
                self.into()
            }
        })*
    };
}

by_into!(bool => bool, u32 => u32, u64 => u64, Vec<u8> => Vec<u8>, String => String, Row => String, String => Row);
by_into!(Cow<'static, str> => String, String => Cow<'static, str>);

/// Each case is a pair of forms that serve as both pattern and expression, and the names that they bind.
macro_rules! mirror {
    ($core:ty, $wit:ty; $([$($a:tt)*] [$($b:tt)*] $($name:ident)*),* $(,)?) => {
        mirror!(@from $core, $wit; $([$($a)*] [$($b)*] $($name)*),*);
        mirror!(@from $wit, $core; $([$($b)*] [$($a)*] $($name)*),*);
    };
    (@from $from:ty, $to:ty; $([$($a:tt)*] [$($b:tt)*] $($name:ident)*),*) => {
        impl Convert<$to> for $from {
            fn convert(self) -> $to {
                match self {
                    $($($a)* => {
                        $(let $name = $name.convert();)*
                        $($b)*
                    })*
                    #[allow(unreachable_patterns, reason = "only some of the core's enums are non-exhaustive")]
                    _ => unreachable!("a case of {} is missing from the WIT", stringify!($from)),
                }
            }
        }
    };
}

/// A struct that has the same name and fields on both sides.
macro_rules! record {
    ($module:ident::$name:ident { $($field:ident),* }) => {
        mirror!($name, $module::$name; [$name { $($field),* }] [$module::$name { $($field),* }] $($field)*);
    };
}

/// An enum that has the same name and cases on both sides.
macro_rules! variant {
    ($module:ident::$name:ident { $($case:ident $(($value:ident))?),* }) => {
        mirror!($name, $module::$name; $([$name::$case $(($value))?] [$module::$name::$case $(($value))?] $($value)?),*);
    };
}

variant!(s::Value { Text(text), Number(digits), Bytes(bytes), TextSet(members), Bool(flag), Null });
variant!(s::Edit { Set(value), Remove, Increment });
variant!(s::Outcome { Applied(row), Rejected(row) });
variant!(s::Reply { Page(page), Found(row), Missing, Written(outcome), Failed(error) });
variant!(s::StoreErrorKind { Unavailable, Throttled, Denied, MissingTable, Invalid });
variant!(s::Operation { Scan, GetItem, UpdateItem, DeleteItem, DescribeTable, CreateTable });
mirror!(RawDynamodbCall, s::Direct;
    [RawDynamodbCall { operation, table, suffix, members }] [s::Direct { operation, table, suffix, members }]
        operation table suffix members,
);
record!(s::Condition { attribute, equals });
record!(s::Change { attribute, edit });
record!(s::Write { key, expect, patch, delete });
mirror!(@from StoreError, s::StoreError; [StoreError { kind, message, .. }] [s::StoreError { kind, message }] kind message);
mirror!(@from s::StoreError, StoreError;
    [s::StoreError { kind, message }] [StoreError::new(kind, identity::<String>(message))] kind message
);
mirror!(Page, s::Page;
    [Page::Rows { rows, next }] [s::Page::Rows(s::Rows { rows, next })] rows next,
    [Page::Dynamodb(body)] [s::Page::Dynamodb(body)] body,
);
mirror!(Request, s::Request;
    [Request::Scan { after }] [s::Request::Scan(after)] after,
    [Request::Get { key }] [s::Request::Get(key)] key,
    [Request::Write(write)] [s::Request::Write(write)] write,
    [Request::Direct(direct)] [s::Request::Direct(direct)] direct,
);
