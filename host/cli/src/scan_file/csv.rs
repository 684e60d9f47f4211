//! The rows of the CSV that DynamoDB's console exports. Its headings are `leaseKey (S)`, or only `leaseKey`.

use leasekit_core::{
    base::text::count,
    lease::attribute::{CURSOR, KEY, type_of},
};
use serde_json::{Map, Value, json};

use super::Scan;

const REMEDY: &str = "export it again, or give the JSON of `aws dynamodb scan`";

/// Whether the text starts with headings, of which one is the key's.
pub fn is_csv(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    !first.starts_with(['{', '[']) && first.to_lowercase().contains(&KEY.to_lowercase())
}

/// An error completes a sentence that starts with the file's name.
pub fn read(text: &str, scan: &mut Scan) -> Result<(), String> {
    let fault = |error: csv::Error| format!("cannot be read as CSV ({error}); {REMEDY}");
    // A spreadsheet may have saved it, and no heading has any of these.
    let text = text.trim_start();
    let delimiter = text.bytes().take_while(|byte| *byte != b'\n').find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder.delimiter(delimiter).trim(csv::Trim::Headers).flexible(true).from_reader(text.as_bytes());
    let headings = reader.headers().map_err(fault)?.clone();
    let columns: Vec<(&str, &str)> = headings.iter().map(column).collect();
    if !columns.iter().any(|(name, _)| *name == KEY) {
        return Err(format!("has no column that is headed exactly {KEY}; {REMEDY}"));
    }
    for record in reader.records() {
        let record = record.map_err(fault)?;
        // Joined files repeat their headings.
        if record.iter().all(|cell| cell.trim().is_empty()) || record == headings {
            continue;
        }
        if record.len() != columns.len() {
            let (line, cells) = (record.position().map_or(0, csv::Position::line), record.len());
            return Err(format!(
                "has {} at line {line}, under {} headings; {REMEDY}",
                count(cells, "cell"),
                columns.len()
            ));
        }
        let cells = columns.iter().zip(&record).filter(|(_, cell)| !cell.is_empty());
        let item: Map<String, Value> =
            cells.map(|((name, kind), cell)| ((*name).into(), value(name, kind, cell))).collect();
        scan.push(Value::Object(item).to_string()).map_err(|cause| format!("cannot be used: {cause}"))?;
    }
    Ok(())
}

/// An attribute's name and type.
fn column(heading: &str) -> (&str, &str) {
    let typed = heading.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    typed.unwrap_or((heading, type_of(heading)))
}

/// What does not fit its type stays text, so that the core names the row and the attribute.
fn value(name: &str, kind: &str, cell: &str) -> Value {
    let members = cell.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let set = members.and_then(|members| serde_json::from_str::<Vec<String>>(&format!("[{members}]")).ok());
    match (kind, cell, set) {
        ("SS", _, Some(set)) => json!({"SS": set}),
        ("N" | "B", ..) => json!({kind: cell.trim()}),
        // A spreadsheet saves these in capitals.
        ("BOOL", "true" | "TRUE", _) => json!({"BOOL": true}),
        ("BOOL", "false" | "FALSE", _) => json!({"BOOL": false}),
        ("NULL", "true" | "TRUE", _) => json!({"NULL": true}),
        (_, "null", _) if name == CURSOR => json!({"NULL": true}),
        _ => json!({"S": cell}),
    }
}
