//! The rows of a table, from whatever file people have of it.

mod csv;
mod json;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use leasekit::{
    plan::{MAX_ROWS, MAX_SCAN_BYTES},
    store::{Page, Row},
};

use crate::{failure::Failure, text};

/// What some files hold between them.
#[derive(Debug, Default)]
pub struct Scan {
    pub rows: Vec<Row>,
    /// Whether the last page says that another follows.
    pub is_partial: bool,
    /// How many rows each file had, and whether its last page said so.
    files: Vec<(usize, bool)>,
}

impl Scan {
    /// One page for each file.
    pub fn into_pages(self) -> Vec<Page> {
        let mut rows = self.rows.into_iter();
        let page = |(count, is_partial): (usize, bool)| Page::Rows {
            rows: rows.by_ref().take(count).collect(),
            next: is_partial.then(String::new),
        };
        self.files.into_iter().map(page).collect()
    }

    fn push(&mut self, item: String) -> Result<(), String> {
        if self.rows.len() == MAX_ROWS {
            return Err(format!("there are more than {MAX_ROWS} rows"));
        }
        self.rows.push(item.into());
        Ok(())
    }
}

/// Reads the files in order. `-` is standard input.
pub fn read(paths: &[PathBuf]) -> Result<Scan, Failure> {
    let (mut scan, mut room) = (Scan::default(), MAX_SCAN_BYTES);
    for path in paths {
        let before = scan.rows.len();
        let outcome = bytes(path, room).and_then(|bytes| {
            room -= bytes.len();
            let text = text::decode(bytes)?;
            if csv::is_csv(&text) { csv::read(&text, &mut scan) } else { json::read(&text, &mut scan) }
        });
        let name = || if path == Path::new("-") { "standard input".into() } else { format!("the file {path:?}") };
        outcome.map_err(|fault| Failure::Usage(format!("{} {fault}", name())))?;
        scan.files.push((scan.rows.len() - before, scan.is_partial));
    }
    Ok(scan)
}

/// The content, unpacked if it is gzipped, whatever the file is called.
fn bytes(path: &Path, room: usize) -> Result<Vec<u8>, String> {
    let too_large = || format!("takes the scan past {} MiB; check that it is the right file", MAX_SCAN_BYTES >> 20);
    let read = |source: &mut dyn Read, verb| {
        let mut bytes = Vec::new();
        source.take(room as u64 + 1).read_to_end(&mut bytes).map_err(|error| format!("cannot be {verb}: {error}"))?;
        if bytes.len() > room { Err(too_large()) } else { Ok(bytes) }
    };
    let bytes = if path == Path::new("-") {
        if io::stdin().is_terminal() {
            return Err("is a terminal; name a file, or pipe in the output of `aws dynamodb scan`".into());
        }
        read(&mut io::stdin(), "read")?
    } else {
        let mut file = File::open(path).map_err(|error| format!("cannot be read: {error}"))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > room as u64) {
            return Err(too_large());
        }
        read(&mut file, "read")?
    };
    match bytes[..] {
        [0x1f, 0x8b, ..] => read(&mut MultiGzDecoder::new(&bytes[..]), "unpacked as gzip"),
        [b'P', b'K', 3, 4, ..] => Err("is a zip archive; unpack it first".into()),
        _ => Ok(bytes),
    }
}
