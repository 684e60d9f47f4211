//! JSON as PostgreSQL can hold it. Neither `text` nor `jsonb` takes NUL, so U+0001 escapes it, and itself.

pub(crate) fn to_stored(json: &str) -> String {
    rewrite(json, [(br"\u0000", br"\u00010"), (br"\u0001", br"\u00011")])
}

/// It also drops the spaces that `jsonb` prints, since compact rows are read several times faster.
pub(crate) fn from_stored(json: &str) -> String {
    rewrite(json, [(br"\u00010", br"\u0000"), (br"\u00011", br"\u0001")])
}

fn rewrite(json: &str, pairs: [(&[u8], &[u8]); 2]) -> String {
    let (mut rewritten, mut rest, mut is_in_string) = (Vec::with_capacity(json.len()), json.as_bytes(), false);
    while let [byte, after @ ..] = rest {
        if *byte == b'\\' {
            let escape = rest.get(..2).unwrap_or(rest);
            let (from, to) = pairs.into_iter().find(|(from, _)| rest.starts_with(from)).unwrap_or((escape, escape));
            rewritten.extend_from_slice(to);
            rest = &rest[from.len()..];
            continue;
        }
        is_in_string ^= *byte == b'"';
        if is_in_string || *byte != b' ' {
            rewritten.push(*byte);
        }
        rest = after;
    }
    String::from_utf8(rewritten).expect("only ASCII has changed")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_is_stored_without_nul_and_comes_back(texts in prop::collection::vec("[\0\u{1}01u\\\\\" é]{0,12}", 2)) {
            let stored: Vec<String> = serde_json::from_str(&to_stored(&serde_json::to_string(&texts).unwrap())).unwrap();
            prop_assert!(!stored.concat().contains('\0'));
            let printed = serde_json::to_string_pretty(&stored).unwrap();
            prop_assert_eq!(serde_json::from_str::<Vec<String>>(&from_stored(&printed)).unwrap(), texts);
        }
    }
}
