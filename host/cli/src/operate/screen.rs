//! Text for a terminal or a pipe. Whatever comes from a table passes through [`escape`].

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    time::{Duration, SystemTime},
};

use anstyle::{AnsiColor, Style};
use leasekit_core::base::text::Escaped;
pub use leasekit_core::base::text::count;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::failure::Failure;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const GAP: usize = 2;
/// No column is squeezed further to fit the terminal.
const LEAST_WIDTH: usize = 12;

/// Standard output, and what it can show.
#[derive(Clone, Copy)]
pub struct Screen {
    has_colour: bool,
    /// Columns and lines, of a terminal.
    pub size: Option<(usize, usize)>,
}

pub type Cell = (String, Style);

impl Screen {
    pub fn find() -> Screen {
        let is_terminal = io::stdout().is_terminal();
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let size = terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()));
        Screen { has_colour: is_terminal && !is_dumb && !no_colour, size: (is_terminal && !is_dumb).then_some(size) }
    }

    pub fn paint(self, text: &str, style: Style) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    /// Lines with aligned columns. Empty columns are left out. In a terminal, the widest lose their middle to fit.
    pub fn table(self, heads: &[&str], rows: &[Vec<Cell>]) -> Vec<String> {
        let used: Vec<usize> = (0..heads.len()).filter(|at| rows.iter().any(|row| !row[*at].0.is_empty())).collect();
        let widest = |at: &usize| rows.iter().map(|row| row[*at].0.width()).fold(heads[*at].len(), usize::max);
        let mut widths: Vec<usize> = used.iter().map(widest).collect();
        if let Some((room, _)) = self.size {
            let room = room.saturating_sub(GAP * used.len().saturating_sub(1));
            let fits = |cap: &usize| widths.iter().map(|width| *width.min(cap)).sum::<usize>() <= room;
            let cap = (LEAST_WIDTH..=room).rev().find(fits).unwrap_or(LEAST_WIDTH);
            for width in widths.iter_mut() {
                *width = cap.min(*width);
            }
        }
        let head: Vec<Cell> = heads.iter().map(|head| (head.to_string(), BOLD)).collect();
        let line = |row: &Vec<Cell>| {
            let (mut line, mut owed) = (String::new(), 0);
            for ((text, style), width) in used.iter().map(|at| &row[*at]).zip(&widths) {
                let text = shorten(text, *width);
                if !text.is_empty() {
                    line += &" ".repeat(std::mem::take(&mut owed));
                    line += &self.paint(&text, *style);
                }
                owed += width.saturating_sub(text.width()) + GAP;
            }
            line
        };
        std::iter::once(&head).chain(rows).filter(|_| !rows.is_empty()).map(line).collect()
    }

    /// Prose, indented, and broken between words in a terminal.
    pub fn wrap(self, text: &str, indent: usize) -> Vec<String> {
        let room = self.size.map_or(usize::MAX, |(width, _)| width.min(100));
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut().filter(|line| line.width() + word.width() < room) {
                Some(line) => line.extend([" ", word]),
                None => lines.push(" ".repeat(indent) + word),
            }
        }
        lines
    }
}

/// Escapes whatever could act on a terminal or reorder its text.
pub fn escape(text: &str) -> String {
    Escaped(text).to_string()
}

/// Cuts the middle out. Shard ids and sequence numbers differ at their ends, so those get more room.
pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let take = |letters: &mut dyn Iterator<Item = char>, room: usize| {
        let widths = letters.scan(0, |used, letter| {
            *used += letter.width().unwrap_or(0);
            (*used <= room).then_some(letter)
        });
        widths.collect::<Vec<char>>()
    };
    let (head, tail) = (width * 2 / 5, width.saturating_sub(width * 2 / 5 + 1));
    let end = take(&mut text.chars().rev(), tail).into_iter().rev();
    take(&mut text.chars(), head).into_iter().chain(['…']).chain(end).collect()
}

/// The same word as in the JSON.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('"', "")
}

/// In its two largest units.
pub fn span(milliseconds: u64) -> String {
    let rounded = if milliseconds < 1000 { milliseconds } else { milliseconds / 1000 * 1000 };
    let text = humantime::format_duration(Duration::from_millis(rounded)).to_string();
    text.split(' ').take(2).collect()
}

pub fn time(epoch_ms: u64) -> String {
    let latest_that_prints = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_ms.min(latest_that_prints)))
        .to_string()
}

pub fn relative(at: u64, now: u64) -> String {
    if at > now { format!("in {}", span(at - now)) } else { format!("{} ago", span(now - at)) }
}

/// One line of JSON. JSON itself lets some control characters through.
pub fn json(value: &impl Serialize) -> Vec<String> {
    let mut line = String::new();
    for letter in serde_json::to_string(value).expect("a report has only text for keys").chars() {
        if leasekit_core::base::text::needs_escape(letter) {
            _ = write!(line, "\\u{:04x}", u32::from(letter));
        } else {
            line.push(letter);
        }
    }
    vec![line]
}

/// Returns whether anyone still reads.
pub fn print(lines: &[String]) -> Result<bool, Failure> {
    write(&lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())
}

pub fn write(text: &str) -> Result<bool, Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::Unusable(format!("cannot write the output: {error}"))),
    }
}

/// Says on standard error what is being waited for, unless `--quiet` is given.
pub fn progress(message: &str) {
    if tracing::enabled!(target: "leasekit", tracing::Level::INFO) {
        _ = writeln!(io::stderr(), "leasekit: {message}");
    }
}
