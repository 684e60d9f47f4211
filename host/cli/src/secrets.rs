//! Keeping passwords out of what is printed, wherever a user has put a URL by mistake.

const MASK: &str = "***";

/// One argument or word, without the password of a URL or the value of a parameter such as `password` or `token`.
pub fn hide(word: &str) -> String {
    let mut word = word.to_owned();
    if let Some(start) = word.find("://").map(|at| at + 3)
        && let Some((login, _)) = word[start..].rsplit_once('@')
        && let Some((user, password)) = login.split_once(':')
        // A port and a path, as in a key such as `https://host:8080/@ada`.
        && password.split_once('/').is_none_or(|(port, _)| port.parse::<u16>().is_err())
    {
        word.replace_range(start + user.len() + 1..start + login.len(), MASK);
    }
    let lower = word.to_ascii_lowercase();
    let names = ["password=", "secret=", "?token=", "&token="];
    // A password may have an ampersand that was not escaped, so the rest goes too.
    if let Some(start) = names.iter().filter_map(|name| Some(lower.find(name)? + name.len())).min() {
        word.replace_range(start.., MASK);
    }
    word
}

pub fn hide_in_line(line: &str) -> String {
    line.split_inclusive([' ', '\n'])
        .map(|piece| {
            // The manual's own form of a URL.
            if piece.contains("USER:PASSWORD@") {
                return piece.to_owned();
            }
            let word = piece.trim_end_matches([' ', '\n', '"', ';', ',']);
            hide(word) + &piece[word.len()..]
        })
        .collect()
}

#[test]
fn only_secrets_are_hidden() {
    for (line, shown) in [
        ("at \"http://me:p@s/s@host:1/x\"; mend it\n", "at \"http://me:***@host:1/x\"; mend it\n"),
        ("pg:///db?a=1&sslPassword=é&b and host=h password=x", "pg:///db?a=1&sslPassword=*** and host=h password=***"),
    ] {
        assert_eq!(hide_in_line(line), shown);
    }
    let plain = "\"https://host:8080/@ada\" postgres://ada@host:5432/db a:b@c, with token=7\n";
    assert_eq!(hide_in_line(plain), plain);
}
