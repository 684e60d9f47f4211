//! The story of parts/planning.js. Arguments: the file of rows and, to time it in wasmtime, the component.

mod hosted;
mod story;
mod table;

use std::time::Duration;

use hosted::Hosted;
use leasekit_core::{
    Now,
    base::Machine,
    plan::{Settings, plan},
    store::Reply,
    worker::{self, Action, Input, Worker},
};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use table::Table;

const WALL: u64 = 1_800_000_000_000;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let text = std::fs::read_to_string(&arguments[0]).expect("the file of rows can be read");
    let lines: Vec<&str> = text.lines().collect();
    let samples = (150_000 / lines.len()).max(3);
    let mut hosted = arguments.get(1).map(|path| Hosted::load(path));

    let mut figures = json!({});
    if hosted.is_none() {
        figures["keptBytes"] = kept_bytes(&lines).into();
    }
    figures["bytes"] = story::medians(&lines, hosted.as_mut(), samples);

    let (table, settings) = (Table::new(&lines, "me"), Settings::new("leases", "me"));
    let memo = plan(&settings, &table.scan(0, 0), WALL, None).expect("the scan is sound").memo;
    let scan = table.scan(1, 1);
    let once = |_| match &mut hosted {
        Some(hosted) => hosted.time_plan(&scan, &memo),
        None => timed(|| plan(&settings, &scan, WALL, Some(&memo)).expect("the scan is sound")).1,
    };
    figures["stateless"] = median((0..3 * samples).map(once).collect()).into();
    println!("{figures}");
}

/// The result, and this thread's CPU time in milliseconds.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("CPU time is not negative");
    let before = cpu();
    let result = work();
    (result, (cpu() - before).as_secs_f64() * 1000.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The growth of resident memory, so with the allocator's overhead, while workers observe two million rows in all.
fn kept_bytes(lines: &[&str]) -> f64 {
    const ROWS: usize = 2_000_000;
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
        let kib = status.split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse::<f64>().ok());
        1024.0 * kib.expect("the status has VmRSS")
    };
    let scan = Table::new(lines, "me").scan(0, 0);
    let observe = |_| {
        let mut worker = Worker::new(worker::Settings::default(), 1).expect("the defaults work");
        let now = Now { monotonic: 0, wall: WALL };
        let mut step = worker.step(now, Input::Tick);
        for page in &scan {
            let Some(&Action::Send { id, .. }) = step.actions.first() else { panic!("the worker scans") };
            step = worker.step(now, Input::Replied { id, reply: Reply::Page(page.clone()) });
        }
        worker
    };
    // The first ones use up the memory that making the pages has freed.
    let _first: Vec<Worker> = (0..ROWS / 2 / lines.len()).map(observe).collect();
    let before = resident();
    let _workers: Vec<Worker> = (0..ROWS / lines.len()).map(observe).collect();
    (resident() - before) / ROWS as f64
}
