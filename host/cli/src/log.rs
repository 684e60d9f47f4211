//! Standard error, on a thread of its own: a full pipe must hold up neither renewals nor the exit.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use clap::Args;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// Enough for the burst of a worker that takes thousands of keys.
const MOST_WAITING_LINES: usize = 16_384;
/// How long the exit waits for the next line to be taken.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Logging {
    /// Log only warnings and errors
    #[arg(long, short, global = true, display_order = 100)]
    quiet: bool,
}

impl Logging {
    /// Logs leasekit's own events. What the AWS SDK has to say arrives in those.
    pub fn start(&self) -> Log {
        let (lines, queue) = mpsc::sync_channel(MOST_WAITING_LINES);
        let log = Log { lines, counts: Arc::default() };
        let (counts, writer) = (log.counts.clone(), log.clone());
        std::thread::spawn(move || write_out(&queue, &counts));
        let filter = Targets::new().with_target("leasekit", if self.quiet { Level::WARN } else { Level::INFO });
        let layer = tracing_subscriber::fmt::layer().with_writer(move || writer.clone()).with_target(false);
        tracing_subscriber::registry().with(layer).with(filter).init();
        log
    }
}

#[derive(Default)]
struct Counts {
    waiting: AtomicU64,
    dropped: AtomicU64,
}

#[derive(Clone)]
pub struct Log {
    lines: SyncSender<Vec<u8>>,
    counts: Arc<Counts>,
}

fn write_out(queue: &Receiver<Vec<u8>>, counts: &Counts) {
    for line in queue {
        _ = io::stderr().write_all(crate::secrets::hide_in_line(&String::from_utf8_lossy(&line)).as_bytes());
        if let dropped @ 1.. = counts.dropped.swap(0, Ordering::SeqCst) {
            let note = format!("leasekit: dropped {dropped} lines of the log, because standard error was not read\n");
            _ = io::stderr().write_all(note.as_bytes());
        }
        counts.waiting.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Write for Log {
    /// Each call is one line.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.counts.waiting.fetch_add(1, Ordering::SeqCst);
        if self.lines.try_send(line.to_vec()).is_err() {
            self.counts.dropped.fetch_add(1, Ordering::SeqCst);
            self.counts.waiting.fetch_sub(1, Ordering::SeqCst);
        }
        Ok(line.len())
    }

    /// Waits for as long as lines are being taken.
    fn flush(&mut self) -> io::Result<()> {
        let (mut fewest, mut since) = (u64::MAX, Instant::now());
        while let waiting @ 1.. = self.counts.waiting.load(Ordering::SeqCst) {
            if waiting < fewest {
                (fewest, since) = (waiting, Instant::now());
            } else if since.elapsed() > PATIENCE {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}
