//! KCL's lease API in Rust. `tests/release/kcl` compares the same core with the real KCL.

use std::time::Duration;

use leasekit::{Lease, LeaseManager, LeaseTaker, LeasingError, Store, kcl::HashRange, store::Value};

async fn lives_a_whole_life(store: impl Store) {
    let manager = LeaseManager::new(store).consistent_reads(true);
    assert_eq!(manager.create_lease_table_if_not_exists(None).await, Ok(false));
    assert_eq!(manager.lease_table_exists().await, Ok(true));

    let mut lease = Lease::multi_stream("1:orders:2", "shardId-0");
    lease.set_hash_range(HashRange { start: 0, end: u128::MAX }).unwrap();
    lease.set_attribute("note", Some(Value::Text("new".into())));
    assert_eq!(manager.create_lease_if_not_exists(&lease).await, Ok(true));
    assert_eq!(manager.create_lease_if_not_exists(&lease).await, Ok(false));
    assert_eq!(manager.take_lease(&mut lease, "a").await, Ok(true));

    let mut stale = lease.copy();
    assert_eq!(manager.renew_lease(&mut lease).await, Ok(true));
    assert_eq!((manager.renew_lease(&mut stale).await, stale.counter), (Ok(false), 1));

    lease.checkpoint = "17:2".parse().unwrap();
    lease.set_attribute("note", None);
    assert_eq!(manager.update_lease(&mut lease).await, Ok(true));
    assert_eq!(manager.evict_lease(&mut lease).await, Ok(true));
    let stored = manager.get_lease("1:orders:2:shardId-0").await.unwrap().unwrap();
    assert_eq!((&stored, stored.counter, stored.actual_owner(), stored.attribute("note")), (&lease, 4, None, None));

    manager.create_lease_if_not_exists(&Lease::new("other")).await.unwrap();
    manager.delete_lease(&lease).await.unwrap();
    assert_eq!(manager.list_leases().await, Ok(vec![Lease::new("other")]));
    manager.delete_all().await.unwrap();
    assert_eq!(manager.get_lease("other").await, Ok(None));
}

#[tokio::test]
async fn a_lease_lives_a_whole_life_in_memory() {
    lives_a_whole_life(leasekit::memory()).await;
}

#[tokio::test]
async fn a_lease_lives_a_whole_life_in_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    lives_a_whole_life(leasekit::sqlite(folder.path().join("leases.db"))).await;
}

#[tokio::test(start_paused = true)]
async fn takers_share_and_take_over() {
    let manager = LeaseManager::new(leasekit::memory());
    for key in ["a", "b", "c", "d"] {
        manager.create_lease_if_not_exists(&Lease::new(key)).await.unwrap();
    }
    let mut first = LeaseTaker::builder(manager.clone(), "first").build().unwrap();
    let mut second = LeaseTaker::builder(manager.clone(), "second").max_steals(9).build().unwrap();
    assert_eq!(first.take_leases().await.unwrap().len(), 4);
    let mut stolen = second.take_leases().await.unwrap();
    assert_eq!((stolen.len(), second.worker(), second.all_leases().len()), (2, "second", 4));

    for (wait_ms, expired) in [(10_000, 0), (1, 2)] {
        tokio::time::advance(Duration::from_millis(wait_ms)).await;
        for lease in stolen.values_mut() {
            assert_eq!(manager.renew_lease(lease).await, Ok(true));
        }
        assert_eq!(second.take_leases().await.unwrap().len(), expired);
    }
    let refusal = LeaseTaker::builder(manager, "third").max_leases(0).build().unwrap_err();
    assert_eq!(refusal, LeasingError::InvalidArgument("max leases is 0; choose 1 or more, or leave it out".into()));
}
