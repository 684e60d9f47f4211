//! Mistakes end the command with their cause and a documented status.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::fixture::*;

#[test]
fn a_mistake_is_named_before_the_store_is_touched() {
    let folder = Folder::new();
    fs::write(folder.path("plain"), "words").unwrap();
    fs::write(folder.path("dos"), "#!/bin/sh\r\ntrue\r\n").unwrap();
    fs::set_permissions(folder.path("dos"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path("many"), (0..=100_000).map(|n| format!("{n}\n")).collect::<String>()).unwrap();
    for (flags, code, words) in [
        ("--keys a", 2, "<CMD>"),
        ("--keys , -- true", 2, "--keys has no keys"),
        ("--keys a --keys-file plain -- true", 2, "cannot be used with"),
        ("--keys-file absent -- true", 2, r#""absent" cannot be read"#),
        ("--keys-file many -- true", 2, "more than 100000 keys"),
        ("--lease-duration 10 -- true", 2, "a unit"),
        ("--lease-duration -1s -- true", 2, "a positive number"),
        ("--lease-duration 1ms -- true", 2, "choose 100 ms to a day"),
        ("--max-leases 0 -- true", 2, "max leases is 0"),
        ("--capacity 2 -- true", 2, "a capacity needs heartbeats"),
        ("--address here -- true", 2, "an address needs heartbeats"),
        ("--keys a --weight a=2 -- true", 2, "a weight needs heartbeats"),
        ("--heartbeats --capacity 0 -- true", 2, "choose 1 to 1000000"),
        ("--heartbeats --capacity -1.5 -- true", 2, "from 1 to 1000000"),
        ("--heartbeats --keys a --weight a=0 -- true", 2, "choose 1 to 1000000000"),
        ("--heartbeats --keys a --weight a -- true", 2, "write KEY=N"),
        ("--heartbeats --keys a --weight b=2 -- true", 2, "not among the keys"),
        ("--buckets 0 -- true", 2, "choose 1 to 100000"),
        ("--listen 9464 -- true", 2, "write HOST:PORT"),
        ("--listen http://127.0.0.1:9464 -- true", 2, "write HOST:PORT"),
        ("--store redis://x -- true", 2, "--store is of no known kind"),
        ("--store= -- true", 2, "--store is empty"),
        ("--store etcd://127.0.0.1 -- true", 2, "only locks and elections"),
        ("--store sqlite:x.db?mode=rwc -- true", 2, "only a file's path"),
        ("--store sqlite::memory: -- true", 2, "only a file's path"),
        ("--store sqlite: -- true", 2, "name a file"),
        ("--store sqlite:absent/x.db -- true", 1, "a folder that does not exist"),
        ("--store sqlite:plain -- true", 1, "is not a database"),
        #[cfg(feature = "component")]
        ("--component plain -- true", 1, "is not WebAssembly"),
        ("--keys a -- no-such-program", 127, "was not found"),
        ("--keys a -- ./plain", 126, "chmod +x"),
        ("--keys a -- ./dos", 126, r#""/bin/sh\r""#),
    ] {
        folder.spawn(&mut folder.command(flags)).fails(code, words);
        assert!(!folder.path("leasekit.db").exists(), "{flags}");
    }
}
