//! Every `leasekit` command in the manual's shell examples, and in the help, must parse, and name its store.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Parser};

use crate::Cli;

/// Returns how many commands `script` has.
fn check(place: &str, script: &str) -> usize {
    let (mut line, mut count) = (String::new(), 0);
    for part in script.lines() {
        line += part.replace("cargo run --no-default-features --", "leasekit").replace("<(", "").trim_end_matches(')');
        line += "\n";
        // A quote or a backslash carries a command on to the next line.
        let Some(words) = shlex::split(&line).filter(|_| !part.ends_with('\\')) else { continue };
        for command in words.split(|word| ["$", "source", "|", "&", "&&", ">"].contains(&&**word)) {
            if command.first().is_some_and(|program| program == "leasekit") {
                Cli::try_parse_from(command).unwrap_or_else(|error| panic!("{place}: {line}{error}"));
                let has = |word: &str| command.iter().any(|it| it == word);
                let needs_store =
                    ["run", "wake", "schedule", "work", "consume", "lock", "elect", "once"].contains(&&*command[1]);
                assert!(!needs_store || has("--store") || has("--properties"), "{place} names no store: {line}");
                count += 1;
            }
        }
        line.clear();
    }
    assert_eq!(line, "", "{place} leaves a quote open");
    count
}

fn pages(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| pages(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "md").then_some(path)),
    }
}

#[test]
fn the_commands_in_the_manual_parse() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut count = 0;
    for page in ["docs", "README.md", "host/cli/README.md"].into_iter().flat_map(|it| pages(root.join(it))) {
        let (place, text) = (page.display().to_string(), fs::read_to_string(&page).unwrap());
        for (language, code) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            count += match language {
                "sh" => check(&place, code),
                "console" => code.lines().filter(|line| line.starts_with("$ ")).map(|line| check(&place, line)).sum(),
                _ => 0,
            };
        }
    }
    assert!(count >= 10, "only {count} commands were found");
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let (name, help) = (command.get_name(), command.get_after_help().map(ToString::to_string).unwrap_or_default());
        assert!(check(name, help.split_once("Examples:").unwrap_or_default().1) > 0, "{name} has no example");
    }
}
