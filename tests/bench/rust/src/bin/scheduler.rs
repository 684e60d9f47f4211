//! Prints the scheduler's runs a second, as `programs/scheduler.js` does. Arguments: the store's URL, and how many at a time.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use leasekit::BoxError;

const KEYS: usize = 20_000;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, url, at_a_time] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give two arguments".into());
    };
    let keys = leasekit::scheduler(leasekit::open(url).await?, "bench");
    keys.wake((0..KEYS).map(|number| format!("key-{number}")).collect::<Vec<_>>()).await?;
    let (began, count) = (OnceLock::new(), AtomicUsize::new(0));
    let handler = move |_| {
        let began = *began.get_or_init(Instant::now);
        if count.fetch_add(1, Relaxed) + 1 == KEYS {
            println!("{}", KEYS as f64 / began.elapsed().as_secs_f64());
            std::process::exit(0);
        }
        async { Ok(()) }
    };
    Ok(keys.worker().concurrency(at_a_time.parse()?).run(handler).await?)
}
