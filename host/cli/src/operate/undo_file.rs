//! The file in which `rewind` and `remove` save what they change.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use leasekit::operate::{Changes, Error, Operate};

use super::{changes::Mending, screen};
use crate::failure::Failure;

/// Makes a change that saves its undo record at `path`, and adds how to take it back.
pub(super) async fn saving(
    mending: &Mending,
    path: Option<PathBuf>,
    change: impl AsyncFnOnce(Operate) -> Result<Changes, Error>,
) -> Result<Changes, Failure> {
    let mut operate = mending.operate().await?;
    let path = path.unwrap_or_else(|| {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        format!("leasekit-undo-{}.jsonl", time.replace(['-', ':'], "")).into()
    });
    // Before any holder is disturbed.
    let undo_file = mending.execute.then(|| UndoFile::create(&path)).transpose().map_err(|error| {
        Failure::Usage(format!("the undo file {path:?} cannot be created: {error}; name a new one with --save"))
    })?;
    if let Some(mut file) = undo_file {
        operate = operate.save_undo(move |lines| file.append(lines));
    }
    let mut changes = change(operate).await?;
    if changes.undo.is_some() && path.exists() {
        let path = screen::escape(&path.to_string_lossy());
        changes.notes.push(format!("To take it back, on the same store: leasekit rewind --undo {path} --execute"));
    }
    Ok(changes)
}

/// It is removed if nothing comes to be saved in it.
struct UndoFile(File, PathBuf);

impl UndoFile {
    fn create(path: &Path) -> io::Result<UndoFile> {
        // It gets cursors and prepared state, which only those who can read the store could see before.
        let created = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let file = UndoFile(created, std::path::absolute(path)?);
        // The file's name must survive a power cut too, where the file system can promise that.
        _ = file.1.parent().map(|folder| File::open(folder)?.sync_all());
        Ok(file)
    }

    fn append(&mut self, lines: &str) -> io::Result<()> {
        self.0.write_all(lines.as_bytes()).and_then(|()| self.0.sync_data())
    }
}

impl Drop for UndoFile {
    fn drop(&mut self) {
        if self.0.metadata().is_ok_and(|file| file.len() == 0) {
            _ = std::fs::remove_file(&self.1);
        }
    }
}
