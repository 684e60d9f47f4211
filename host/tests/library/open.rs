//! Stores from URLs. The command's tests cover each form.

use leasekit::{lock, open};

#[tokio::test]
async fn a_url_names_a_file_and_a_scope() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leases.db");
    let store = async |scope: &str| open(&format!("sqlite:{}?scope={scope}\n", path.display())).await.unwrap();
    let _turn = lock(leasekit::sqlite(&path).scope("a b"), "job").acquire().await.unwrap();
    assert!(lock(store("a%20b").await, "job").try_acquire().await.unwrap().is_none());
    assert!(lock(store("other").await, "job").try_acquire().await.unwrap().is_some());
}

#[tokio::test]
async fn a_wrong_url_is_refused_without_its_password() {
    for url in ["", "mysql://app:hunter2@db", "postgres://app:hunter2@db:x/a", "etcd://db"] {
        let error = open(url).await.err().expect(url).to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}
