//! Locks and elections, on the memory store in paused time. `tests/system/locks` has the real servers.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use leasekit::{
    EndReason, Store, StoreError, StoreErrorKind, election, lock, memory,
    recipes::{ConnectionState::*, PublishError, WaitError},
    store::{MemoryStore, Outcome, Page, Row, Write, async_trait},
};
use tokio::time::{sleep, timeout};

use crate::fixture::assert_says;

const SECOND: Duration = Duration::from_secs(1);

/// A store whose writes can be made to fail.
struct Flaky {
    rows: MemoryStore,
    is_down: AtomicBool,
}

fn flaky() -> Arc<Flaky> {
    Arc::new(Flaky { rows: memory(), is_down: false.into() })
}

#[async_trait]
impl Store for Flaky {
    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        self.rows.scan(after).await
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        self.rows.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        match self.is_down.load(Ordering::SeqCst) {
            true => Err(StoreError::new(StoreErrorKind::Unavailable, "down")),
            false => self.rows.write(write).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lock_excludes_and_any_task_may_release_it() {
    let store = memory();
    let (mine, theirs) = (lock(store.clone(), "a"), lock(store, "a"));
    mine.acquire().await.unwrap().detach();
    assert_eq!((mine.name(), mine.is_held(), theirs.is_held()), ("a", true, false));
    for handle in [&mine, &theirs] {
        assert!(handle.try_acquire().await.unwrap().is_none());
        let error = handle.acquire_within(30 * SECOND).await.unwrap_err();
        assert!(matches!(error, WaitError::TimedOut { undecided: false, .. }), "{error}");
        assert!(timeout(SECOND, handle.acquire()).await.is_err());
    }
    let clone = mine.clone();
    tokio::spawn(async move { clone.release().await }).await.unwrap().unwrap();
    assert_says(mine.release().await.unwrap_err(), "does not hold");

    let turn = theirs.acquire().await.unwrap();
    let (token, signal) = (turn.token(), turn.signal());
    drop(turn);
    assert!(signal.is_cancelled() && !theirs.is_held());
    assert!(theirs.try_acquire().await.unwrap().unwrap().token() > token);
}

#[tokio::test(start_paused = true)]
async fn callers_on_one_handle_go_in_order() {
    let (lock, order) = (lock(memory(), "a"), Mutex::new(Vec::new()));
    futures_util::future::join_all((0..5).map(async |caller| {
        let _turn = lock.acquire().await.unwrap();
        sleep(SECOND).await;
        order.lock().unwrap().push(caller);
    }))
    .await;
    assert_eq!(order.into_inner().unwrap(), [0, 1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_turn_comes_back_and_a_lost_one_is_reported_by_its_release() {
    let (store, (state, states)) = (flaky(), mpsc::channel());
    let lock = lock(store.clone(), "a").on_connection(move |news| state.send(news).unwrap());
    let turn = lock.acquire().await.unwrap();
    store.is_down.store(true, Ordering::SeqCst);
    turn.signal().cancelled().await;
    assert!(!turn.is_held() && turn.remaining() > 2 * SECOND);
    store.is_down.store(false, Ordering::SeqCst);
    sleep(2 * SECOND).await;
    assert!(turn.is_held() && !turn.signal().is_cancelled());

    store.is_down.store(true, Ordering::SeqCst);
    assert_eq!(turn.ended().await.reason(), EndReason::Expired);
    assert_eq!(turn.release().await.unwrap_err().reason(), EndReason::Expired);
    assert_eq!(states.try_iter().collect::<Vec<_>>(), [Suspended, Reconnected, Suspended, Lost]);
}

#[tokio::test(start_paused = true)]
async fn the_callback_for_a_loss_can_be_replaced_and_is_never_late_or_false() {
    let (store, (call, calls)) = (flaky(), mpsc::channel());
    let election = election(store.clone(), "a");
    let callback = |name: &'static str| {
        let call = call.clone();
        move |_| call.send(name).unwrap()
    };
    let leadership = election.campaign().await.unwrap();
    leadership.on_lost(callback("resigned"));
    election.resign().await.unwrap();

    let leadership = election.campaign().await.unwrap();
    leadership.on_lost(callback("replaced"));
    leadership.on_lost(callback("lost"));
    store.is_down.store(true, Ordering::SeqCst);
    assert!(matches!(leadership.register("api", "here").await, Err(PublishError::Lost(_))));
    leadership.on_lost(callback("at once"));
    assert_eq!((calls.try_iter().collect::<Vec<_>>(), election.is_leader()), (vec!["lost", "at once"], false));
}

#[tokio::test(start_paused = true)]
async fn lead_campaigns_again_and_resigns_only_after_its_work() {
    let store = flaky();
    let (candidate, anyone) = (election(store.clone(), "a").value("me"), election(store.clone(), "a"));
    let mut observer = anyone.observe().await.unwrap();
    assert_eq!(observer.next().await.unwrap(), None);
    let leading = candidate.clone();
    let terms = tokio::spawn(async move {
        let tokens = &Mutex::new(Vec::new());
        let work = |leadership: leasekit::recipes::Leadership| async move {
            tokens.lock().unwrap().push(leadership.token());
            let signal = leadership.signal();
            drop(leadership);
            signal.cancelled().await;
            sleep(5 * SECOND).await;
            Ok(())
        };
        leading.lead(work).await.unwrap();
        tokens.lock().unwrap().clone()
    });
    assert_eq!(observer.next().await.unwrap().unwrap().value, "me");
    store.is_down.store(true, Ordering::SeqCst);
    sleep(20 * SECOND).await;
    store.is_down.store(false, Ordering::SeqCst);
    sleep(20 * SECOND).await;

    candidate.close().await;
    sleep(4 * SECOND).await;
    assert!(anyone.leader().await.unwrap().is_some(), "the work has not returned yet");
    assert!(matches!(terms.await.unwrap()[..], [first, second] if first < second));
    assert_eq!(anyone.leader().await.unwrap(), None);
    assert!(matches!(candidate.campaign().await, Err(WaitError::Closed)));
}
