//! A processor's standard input and output.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use leasekit_core::base::text::excerpt;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
    process::Command,
    sync::mpsc,
};

use super::protocol::{Message, Reply};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_UNREAD_MESSAGES: usize = 64;

/// The processor's input, and how many bytes have been written to it.
struct Input {
    pipe: pipe::Sender,
    written: Mutex<u64>,
}

impl Input {
    fn written(&self) -> MutexGuard<'_, u64> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            self.pipe.writable().await?;
            let mut written = self.written();
            match self.pipe.try_write(bytes) {
                Ok(count) => (*written, bytes) = (*written + count as u64, &bytes[count..]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub struct Pipes {
    shard: String,
    /// A task writes these, so that a processor which prints while it is written to cannot block both sides.
    unsent: mpsc::Sender<Vec<u8>>,
    sent_bytes: u64,
    input: Weak<Input>,
    output: BufReader<pipe::Receiver>,
    line: Vec<u8>,
}

impl Pipes {
    /// Dropping them closes the processor's input.
    pub fn attach(command: &mut Command, shard: &str) -> io::Result<Pipes> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        command.stdin(their_input).stdout(their_output);
        let writer = Arc::new(Input { pipe: pipe::Sender::from_owned_fd(input.into())?, written: Mutex::new(0) });
        let input = Arc::downgrade(&writer);
        let (unsent, mut lines) = mpsc::channel::<Vec<u8>>(MAX_UNREAD_MESSAGES);
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                // A processor that is gone shows as the end of its output.
                _ = writer.write(&line).await;
            }
        });
        let output = BufReader::new(pipe::Receiver::from_owned_fd(output.into())?);
        Ok(Pipes { shard: shard.into(), unsent, sent_bytes: 0, input, output, line: Vec::new() })
    }

    /// Returns where in the processor's input the message ends, without its line end.
    pub fn send(&mut self, message: &Message<'_>) -> Result<u64, String> {
        let line = message.line();
        self.sent_bytes += line.len() as u64;
        self.unsent.try_send(line).map_err(|_| "does not read the answers to its checkpoints")?;
        Ok(self.sent_bytes - 1)
    }

    /// Whether the processor has taken its input out of the pipe up to there.
    pub fn has_read(&self, end: u64) -> bool {
        let Some(input) = self.input.upgrade() else { return true };
        let written = input.written();
        *written >= end + rustix::io::ioctl_fionread(&input.pipe).unwrap_or(0)
    }

    /// The next message. Other lines go to the log. It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Reply, String> {
        loop {
            let mut rest = (&mut self.output).take(MAX_LINE_BYTES + 1 - self.line.len() as u64);
            rest.read_until(b'\n', &mut self.line).await.map_err(|error| format!("cannot be read ({error})"))?;
            let line = std::mem::take(&mut self.line);
            match Reply::parse(&line) {
                _ if line.len() as u64 > MAX_LINE_BYTES => return Err("wrote a line of more than 1 MiB".into()),
                _ if line.is_empty() => return Err("closed its output".into()),
                Some(reply) => return Ok(reply),
                None if line.trim_ascii().is_empty() => {}
                None => {
                    let text = excerpt(&String::from_utf8_lossy(line.trim_ascii()));
                    tracing::info!("the processor of {:?} printed {text:?}", self.shard);
                }
            }
        }
    }

    /// Closes the processor's input, and reads until it has closed its output.
    pub async fn close(mut self) {
        self.unsent = mpsc::channel(1).0;
        while self.receive().await.is_ok() {}
    }
}
