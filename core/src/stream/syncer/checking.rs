//! The middle of a pass: making sure that the table fits the streams, and then registering for fan-out.

use super::{Phase, ShardSyncer};
use crate::stream::{
    Call, Failure, KinesisError, KinesisErrorKind, Operation, Response,
    api::Seek,
    context::Context,
    identity::{foreign_lease_error, wrong_stream},
    registration::Registration,
    rows::Stored,
};

impl ShardSyncer {
    pub(super) fn scanned(&mut self, rows: Vec<Stored>, cx: &mut Context) -> Result<(), Failure> {
        if !self.is_ready {
            self.adopt_table(&rows, cx.settings.multi_stream)?;
        }
        for stream in &mut self.streams {
            stream.lineage.forget_rows();
        }
        for row in rows {
            self.see(row)?;
        }
        for stream in &mut self.streams {
            stream.lineage.scanned(cx.settings.from, cx.now.monotonic);
        }
        if let Some(at) = self.streams.iter().position(|stream| !stream.is_gone && stream.lineage.is_exhausted()) {
            let message = format!(
                "the stream {:?} is disabled, and has been read to its end; a stream that replaces it lacks the \
                 changes in between, and needs a new lease table",
                self.streams[at].address
            );
            return self.failed(KinesisError::new(KinesisErrorKind::MissingStream, message).into(), Some(at), cx);
        }
        self.probe_from(if self.is_ready { self.streams.len() } else { 0 }, cx)
    }

    /// Settles the keys of each stream. Other streams may share a multi-stream table, as while one is added or dropped.
    fn adopt_table(&mut self, rows: &[Stored], multi_stream: bool) -> Result<(), KinesisError> {
        for at in 0..self.streams.len() {
            let identifier = self.streams[at].identity.as_ref().filter(|_| multi_stream).map(|it| it.identifier(rows));
            if self.streams[..at].iter().any(|earlier| earlier.lineage.keys.identifier == identifier) {
                let message = format!("the stream {:?} is given twice", identifier.unwrap_or_default());
                return Err(KinesisError::new(KinesisErrorKind::Invalid, message));
            }
            self.streams[at].lineage.keys.identifier = identifier;
        }
        let may_share = multi_stream && rows.iter().any(|row| self.locate(&row.key).is_some());
        let is_foreign = |row: &&Stored| {
            let is_tolerated = row.lease.as_ref().is_none_or(|lease| may_share && lease.stream.is_some());
            !is_tolerated && self.locate(&row.key).is_none()
        };
        rows.iter().find(is_foreign).map_or(Ok(()), |row| Err(foreign_lease_error(row, &self.streams[0].lineage.keys)))
    }

    pub(super) fn see(&mut self, row: Stored) -> Result<(), KinesisError> {
        let stream = self.locate(&row.key).map(|(at, _)| at).filter(|at| !self.streams[*at].is_gone);
        stream.map_or(Ok(()), |at| self.streams[at].lineage.see(row))
    }

    fn probe_from(&mut self, first: usize, cx: &mut Context) -> Result<(), Failure> {
        for at in first..self.streams.len() {
            if let Some(node) = self.streams[at].lineage.validate()?
                && let Some(Stored { lease: Some(lease), .. }) = &node.row
            {
                let call = Call::iterator(&cx.settings.streams[at], &node.id, Seek::Position(&lease.position));
                self.enter(Phase::Probe(at, lease.position.to_string()), cx.call(call));
                return Ok(());
            }
        }
        self.register_from(0, Operation::DescribeStreamConsumer, cx);
        Ok(())
    }

    pub(super) fn probed(
        &mut self,
        at: usize,
        sequence: &str,
        response: &Response,
        cx: &mut Context,
    ) -> Result<(), Failure> {
        match response.iterator(&cx.settings.streams[at]) {
            Err(error) if error.kind == KinesisErrorKind::Invalid => {
                let owner = format!("the stream that issued the checkpoint {sequence}");
                Err(wrong_stream(&owner, &self.streams[at].lineage.keys).into())
            }
            Err(error) if error.kind != KinesisErrorKind::MissingStream => Err(error.into()),
            _ => self.probe_from(at + 1, cx),
        }
    }

    /// A consumer costs money, so it is registered only once the table is known to fit.
    fn register_from(&mut self, first: usize, operation: Operation, cx: &mut Context) {
        let is_due = |at: &usize| !self.streams[*at].is_skipped && !self.streams[*at].registration.is_confirmed;
        let Some((consumer, at)) = cx.settings.fan_out.as_ref().zip((first..self.streams.len()).find(is_due)) else {
            return self.write(cx);
        };
        let call = Registration::call(operation, self.streams[at].arn(), consumer);
        self.enter(Phase::Register(at, operation), cx.call(call));
    }

    pub(super) fn registered(
        &mut self,
        at: usize,
        operation: Operation,
        response: &Response,
        cx: &mut Context,
    ) -> Result<(), Failure> {
        let (stream, consumer) = (&mut self.streams[at], cx.settings.fan_out.as_deref().unwrap_or_default());
        let arn = stream.arn().to_owned();
        match stream.registration.receive(operation, (&arn, consumer), response)? {
            Some(next) => self.register_from(at, next, cx),
            None => {
                self.is_incomplete |= !stream.registration.is_confirmed;
                self.register_from(at + 1, Operation::DescribeStreamConsumer, cx);
            }
        }
        Ok(())
    }
}
