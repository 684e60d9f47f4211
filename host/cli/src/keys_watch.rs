//! Reading a keys file again when it changes.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use leasekit::Monitor;

use crate::keys;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// What tells one version of a file from another.
pub type Version = Option<(u64, u64, i64, i64)>;

/// `None` for a pipe, which can be read only once, and for a file that is missing.
pub fn version(path: &Path) -> Version {
    let file = path.metadata().ok().filter(|it| it.is_file())?;
    Some((file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
}

/// Gives the worker each new list. One that is wrong leaves the former in force.
pub async fn watch(path: PathBuf, mut taken: Version, weights: Vec<(String, u32)>, monitor: Monitor) {
    let mut seen = taken;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // A file that is still being written would drop the keys that are yet to come.
        let former = std::mem::replace(&mut seen, version(&path));
        if seen == taken || seen != former {
            continue;
        }
        let list = keys::from_file(&path);
        if version(&path) != seen {
            continue;
        }
        taken = seen;
        match list {
            Ok(list) => {
                tracing::info!("the keys file {path:?} has changed, and now has {} keys", list.len());
                monitor.set_keys(keys::weigh(list, &mut weights.iter().cloned().collect()));
            }
            Err(failure) => tracing::warn!("the former keys stay, since {failure}"),
        }
    }
}
