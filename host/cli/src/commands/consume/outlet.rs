//! How much of standard output has reached its reader. What is still in a pipe is lost if the reader exits.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use rustix::{
    fs::{FileType, fstat},
    io::{Errno, ioctl_fionread},
    stdio::stdout,
};

/// Standard output, with counts of its bytes.
pub struct Outlet {
    kind: FileType,
    written: AtomicU64,
    taken: AtomicU64,
}

impl Outlet {
    pub fn new() -> io::Result<Outlet> {
        let kind = FileType::from_raw_mode(fstat(stdout())?.st_mode);
        Ok(Outlet { kind, written: AtomicU64::new(0), taken: AtomicU64::new(0) })
    }

    pub fn written(&self) -> u64 {
        self.written.load(SeqCst)
    }

    /// It blocks. Even if it fails, the part that got through is counted.
    pub fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(stdout(), bytes) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.written.fetch_add(count as u64, SeqCst);
                    bytes = &bytes[count..];
                }
                // Another process on the same pipe may have made it non-blocking.
                Err(Errno::INTR | Errno::AGAIN) => std::thread::sleep(Duration::from_millis(1)),
                Err(Errno::CONNRESET) => return Err(io::ErrorKind::BrokenPipe.into()),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// How many bytes the reader has taken at least. Bytes that come in between, ours or another writer's, only lower it.
    pub fn taken(&self) -> u64 {
        let written = self.written();
        let unread = match self.kind {
            // Linux tells it in the first way, and macOS in the second.
            FileType::Fifo => {
                let size = fstat(stdout()).map_or(0, |stat| stat.st_size.unsigned_abs());
                ioctl_fionread(stdout()).unwrap_or(0).max(size)
            }
            // A socket forgets what was unread when its peer closes.
            FileType::Socket => Some(unread_in_socket()).filter(|_| !self.is_abandoned()).unwrap_or(written),
            _ => 0,
        };
        let taken = written.saturating_sub(unread);
        self.taken.fetch_max(taken, SeqCst).max(taken)
    }

    /// Whether the reader has gone.
    #[expect(unsafe_code, reason = "rustix is built without its poll")]
    pub fn is_abandoned(&self) -> bool {
        let mut entry = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
        // SAFETY: it is given one entry, which outlives the call.
        unsafe { libc::poll(&raw mut entry, 1, 0) };
        matches!(self.kind, FileType::Fifo | FileType::Socket) && entry.revents & (libc::POLLERR | libc::POLLHUP) != 0
    }
}

/// Node and some shells make a pipe of a socket. The count includes overhead, and is 0 where the system does not tell.
#[expect(unsafe_code, reason = "no safe call reads a socket's send queue")]
fn unread_in_socket() -> u64 {
    let mut count: libc::c_int = 0;
    // SAFETY: this request writes one integer.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCOUTQ, &raw mut count) };
    count.unsigned_abs().into()
}
