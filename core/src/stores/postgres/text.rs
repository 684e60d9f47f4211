//! JSON as PostgreSQL can hold it. Neither `text` nor `jsonb` takes NUL, so U+0001 escapes it, and itself.

const PAIRS: [(&str, &str); 2] = [(r"\u0000", r"\u00010"), (r"\u0001", r"\u00011")];

pub(crate) fn to_stored(json: &str) -> String {
    rewrite(json, PAIRS)
}

/// It also drops the spaces that `jsonb` prints, since compact rows are read several times faster.
pub(crate) fn from_stored(json: &str) -> String {
    rewrite(json, PAIRS.map(|(plain, stored)| (stored, plain)))
}

fn rewrite(mut json: &str, pairs: [(&str, &str); 2]) -> String {
    let (mut rewritten, mut is_in_string) = (String::with_capacity(json.len()), false);
    while let Some(at) = json.bytes().position(|byte| matches!(byte, b'"' | b'\\' | b' ')) {
        let (before, rest) = json.split_at(at);
        let (from, to) = match rest.as_bytes()[0] {
            b' ' => (" ", if is_in_string { " " } else { "" }),
            b'"' => {
                is_in_string = !is_in_string;
                ("\"", "\"")
            }
            _ => {
                let escape = rest.get(..2).unwrap_or("\\");
                pairs.into_iter().find(|(from, _)| rest.starts_with(from)).unwrap_or((escape, escape))
            }
        };
        rewritten.extend([before, to]);
        json = &rest[from.len()..];
    }
    rewritten + json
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
