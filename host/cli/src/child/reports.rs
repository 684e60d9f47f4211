//! Descriptor 3, on which a command reports progress, and descriptor 4, on which it can read the answers.
//!
//! They are two pipes, because a socket cannot be opened again as `/dev/fd/3`.

use std::{
    io::{self, PipeWriter},
    mem::ManuallyDrop,
    os::fd::{FromRawFd, OwnedFd},
    time::SystemTime,
};

use leasekit::{CancellationToken, CheckpointError, Hold, limits::MAX_CURSOR_BYTES, scheduler::Run};
use rustix::io::{dup2, fcntl_dupfd_cloexec, ioctl_fionbio};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command};

use crate::flags::future_time;

const CHECKPOINT: &[u8] = b"checkpoint ";
const MAX_LINE_BYTES: usize = CHECKPOINT.len() + MAX_CURSOR_BYTES;
const IGNORED_LINES_LOGGED: u64 = 5;
const READ_BYTES: usize = 16 * 1024;
/// The most that Linux lets a pipe hold. It bounds the last read, if a process that left the group writes on.
const MAX_PIPE_BYTES: usize = 1 << 20;

pub struct Reports {
    hold: Hold,
    run: Option<Run>,
    lines: pipe::Receiver,
    answers: Option<PipeWriter>,
    /// The line so far. Of one that is too long, only enough is kept to show that.
    partial: Vec<u8>,
    finishing: CancellationToken,
    ignored: u64,
    /// The last time that the command has given for its next try.
    pub again_at: Option<SystemTime>,
}

enum Report<'a> {
    Checkpoint(&'a str),
    Weight(f64),
    Alive,
    Finish,
    Again(SystemTime),
    Remove,
}

impl Reports {
    /// Gives `command` its two descriptors.
    pub fn attach(command: &mut Command, hold: Hold, run: Option<Run>) -> io::Result<Reports> {
        let ((lines, their_lines), (their_answers, answers)) = (io::pipe()?, io::pipe()?);
        ioctl_fionbio(&answers, true)?;
        // Above both targets, so that placing one cannot close the other.
        let ends = [(fcntl_dupfd_cloexec(their_lines, 5)?, 3), (fcntl_dupfd_cloexec(their_answers, 5)?, 4)];
        #[expect(unsafe_code, reason = "nothing safe runs between fork and exec")]
        // SAFETY: the closure only makes system calls, in a child that has no further use for 3 and 4. Both are open,
        // since the runtime took the lowest free descriptors when it started, and neither is closed here.
        unsafe {
            command.pre_exec(move || {
                ends.iter()
                    .try_for_each(|(end, target)| Ok(dup2(end, &mut ManuallyDrop::new(OwnedFd::from_raw_fd(*target)))?))
            });
        }
        let lines = pipe::Receiver::from_owned_fd(lines.into())?;
        Ok(Reports {
            hold,
            run,
            lines,
            answers: Some(answers),
            partial: Vec::new(),
            finishing: CancellationToken::new(),
            ignored: 0,
            again_at: None,
        })
    }

    /// Cancelled once the command has written `finish`. The caller stores that.
    pub fn finishing(&self) -> &CancellationToken {
        &self.finishing
    }

    /// Stores what the command reports until it has `exited`, or has closed the descriptor.
    pub async fn serve(&mut self, exited: &CancellationToken) {
        let mut chunk = vec![0; READ_BYTES];
        while let Some(Ok(size @ 1..)) = exited.run_until_cancelled(self.lines.read(&mut chunk)).await {
            self.take(&chunk[..size]).await;
        }
    }

    /// Stores what the command wrote just before it exited.
    ///
    /// A last line without a line end counts only after a success: otherwise it may have been cut short.
    pub async fn drain(&mut self, succeeded: bool) {
        let (mut chunk, mut rest) = (vec![0; READ_BYTES], Vec::new());
        // Straight from the pipe, since the runtime may not yet have noticed that it is readable.
        while let Ok(size @ 1..) = rustix::io::read(&self.lines, &mut chunk[..])
            && rest.len() < MAX_PIPE_BYTES
        {
            rest.extend(&chunk[..size]);
        }
        if succeeded {
            rest.push(b'\n');
        }
        self.take(&rest).await;
        if self.ignored > IGNORED_LINES_LOGGED {
            tracing::warn!("in all, {} lines from the command of {:?} were ignored", self.ignored, self.hold.key());
        }
    }

    /// Queues every complete line before it waits for any, so that a burst costs one or two writes.
    async fn take(&mut self, bytes: &[u8]) {
        let mut pending = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            self.partial.extend(text.unwrap_or(piece));
            self.partial.truncate(MAX_LINE_BYTES + 1);
            if text.is_none() {
                break;
            }
            let line = std::mem::take(&mut self.partial);
            match parse(&line, self.run.is_some()) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(Report::Alive) => self.hold.alive(),
                Ok(Report::Finish) => self.finishing.cancel(),
                Ok(Report::Checkpoint(cursor)) => pending.push(Ok(self.hold.checkpoint(cursor.to_owned()))),
                // It has no answer, or a command that reads one for each checkpoint would lose count.
                Ok(Report::Weight(load)) => {
                    if let Err(fault) = self.hold.report_load(load) {
                        self.ignore(&fault.to_string());
                    }
                }
                Ok(Report::Again(time)) => {
                    self.again_at = Some(time);
                    if let Some(Err(fault)) = self.run.as_ref().map(|run| run.run_again_at(time)) {
                        self.ignore(&fault.to_string());
                    }
                }
                Ok(Report::Remove) => self.run.iter().for_each(Run::remove),
                Err(fault) => pending.push(Err(fault)),
            }
        }
        for save in pending {
            let result = match save {
                Ok(save) => save.await,
                Err(fault) => Err(CheckpointError::Refused(fault)),
            };
            // The loss of a hold is in the log already.
            if let Err(CheckpointError::Refused(fault)) = &result {
                self.ignore(fault);
            }
            self.answer(&result.map_or_else(|error| format!("error {error}\n"), |()| "ok\n".into()));
        }
        if self.finishing.is_cancelled() {
            self.answers = None;
        }
    }

    fn ignore(&mut self, fault: &str) {
        self.ignored += 1;
        if self.ignored <= IGNORED_LINES_LOGGED {
            tracing::warn!("a line from the command of {:?} is ignored: {fault}", self.hold.key());
        }
    }

    /// A command need not read its answers. When the pipe is full it is closed, so that no answer is ever skipped.
    fn answer(&mut self, line: &str) {
        self.answers.take_if(|answers| rustix::io::write(answers, line.as_bytes()) != Ok(line.len()));
    }
}

fn parse(line: &[u8], is_run: bool) -> Result<Report<'_>, String> {
    let start = || String::from_utf8_lossy(&line[..line.len().min(60)]);
    match line.strip_prefix(CHECKPOINT).map(str::from_utf8) {
        _ if line.len() > MAX_LINE_BYTES => {
            Err(format!("it is too long; a checkpoint has at most {MAX_CURSOR_BYTES} bytes"))
        }
        Some(Ok(cursor)) if !cursor.contains('\0') => Ok(Report::Checkpoint(cursor)),
        Some(_) => Err("a checkpoint must be UTF-8 without NUL; encode it, such as in base64".into()),
        None if let Some(time) = line.strip_prefix(b"again ") => {
            future_time(String::from_utf8_lossy(time).trim()).map(Report::Again)
        }
        None if line.trim_ascii() == b"alive" => Ok(Report::Alive),
        None if is_run && line.trim_ascii() == b"remove" => Ok(Report::Remove),
        None if is_run => {
            Err(format!("{:?} is neither \"checkpoint TEXT\" nor \"again TIME\", nor \"remove\"", start()))
        }
        None if line.trim_ascii() == b"finish" => Ok(Report::Finish),
        None if let Some(number) = line.strip_prefix(b"weight ") => {
            Ok(Report::Weight(String::from_utf8_lossy(number).trim().parse().unwrap_or(f64::NAN)))
        }
        None => Err(format!("{:?} is neither \"checkpoint TEXT\" nor \"finish\", nor \"weight N\"", start())),
    }
}
