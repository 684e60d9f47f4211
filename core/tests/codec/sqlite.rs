use leasekit_core::stores::sqlite::check_version;

#[test]
fn only_a_version_that_can_lose_commits_is_refused() {
    for version in ["3.9.2", "3.44.5", "3.49.2", "3.50.6", "3.51.2"] {
        assert!(check_version(version).is_err_and(|error| error.message.contains("better-sqlite3 12.8")), "{version}");
    }
    for version in ["3.44.6", "3.50.7", "3.51.3", "3.52.0", "3.100.0"] {
        assert_eq!(check_version(version), Ok(()), "{version}");
    }
}
