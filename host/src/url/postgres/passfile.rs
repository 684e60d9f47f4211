//! libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::sync::Once;

use tokio_postgres::{Config, config::Host};

use super::Url;

/// That of the first line that fits this one server. The file is read each time, since it may have been rotated.
pub(super) fn password(url: &Url, server: &Config) -> Option<String> {
    static WARNING: Once = Once::new();
    let path = url.file("passfile", ".pgpass")?;
    let warn =
        |fault: &str| WARNING.call_once(|| tracing::warn!(target: "leasekit", "the password file {path:?} {fault}"));
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        warn("is ignored, because others can read it; run chmod 600 on it");
        return None;
    }
    let text = crate::url::text::read(&path).inspect_err(|_| warn("cannot be read")).ok()?;
    let hosts = match server.get_hosts().first()? {
        Host::Tcp(name) => vec![name.as_str()],
        Host::Unix(folder) => vec!["localhost", folder.to_str()?],
    };
    let (port, user) = (server.get_ports().first().unwrap_or(&5432).to_string(), server.get_user()?);
    let wanted = [hosts, vec![&*port], vec![server.get_dbname().unwrap_or(user)], vec![user]];
    let fits = |fields: &Vec<String>| {
        fields.len() > 4 && fields.iter().zip(&wanted).all(|(it, wanted)| it == "*" || wanted.contains(&&**it))
    };
    Some(text.lines().filter(|line| !line.starts_with('#')).map(fields).find(fits)?.swap_remove(4))
}

/// A backslash makes the next letter plain.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or(letter)),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}
