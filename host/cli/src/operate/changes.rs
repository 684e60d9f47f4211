//! What the commands that write share: acting only when told to, and saying what became of each lease.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use leasekit::operate::{Change, ChangeOutcome, Changes, Operate, WorkerChange};

use super::{
    INCOMPLETE, Table, scheduler,
    screen::{self, BAD, Cell, DIM, GOOD, PLAIN, Screen, count, escape, word},
    view::{checkpoint, join},
};
use crate::{failure::Failure, flags::duration, signals::Stop};

#[derive(Args)]
pub struct Mending {
    /// Make the changes. Without it, they are only shown
    #[arg(long)]
    pub execute: bool,
    /// How long one lease may take to be handed over [default: ten lease durations, and at least 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    timeout: Option<Duration>,
    #[command(flatten)]
    table: Table,
}

impl Mending {
    pub async fn operate(&self) -> Result<Operate, Failure> {
        let mut operate = self.table.operate().await?;
        if let Some(timeout) = self.timeout {
            operate = operate.timeout(timeout);
        }
        if !self.execute {
            return Ok(operate);
        }
        let stop = Stop::listen()?;
        // Whatever is left behind expires by itself.
        tokio::spawn(async move {
            stop.hurry.cancelled().await;
            std::process::exit(INCOMPLETE.into());
        });
        Ok(operate.execute().cancel_on(stop.leave))
    }

    pub(super) async fn change_key(
        &self,
        scheduler: &str,
        key: &str,
        change: scheduler::Change,
    ) -> Result<ExitCode, Failure> {
        let stop = Stop::listen()?;
        let giving_up = async {
            _ = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), stop.leave.cancelled()).await;
        };
        tokio::select! {
            result = self.table.change_key(scheduler, key, change, self.execute, giving_up) => result,
            () = stop.hurry.cancelled() => Ok(ExitCode::from(INCOMPLETE)),
        }
    }

    pub fn report(&self, changes: &Changes, shows_checkpoints: bool) -> Result<ExitCode, Failure> {
        let lines = if self.table.json { screen::json(changes) } else { describe(changes, shows_checkpoints) };
        screen::print(&lines)?;
        if let Some(worker) = changes.workers.iter().find(|worker| worker.outcome == ChangeOutcome::Failed) {
            let why = worker.message.as_deref().unwrap_or_default();
            return Err(Failure::Other(INCOMPLETE, format!("{:?} has not confirmed the order: {why}", worker.id)));
        }
        match changes.changes.iter().filter(|change| change.outcome == ChangeOutcome::Failed).collect::<Vec<_>>()[..] {
            [] => Ok(ExitCode::SUCCESS),
            ref failed @ [first, ..] => {
                let (leases, why) = (count(failed.len(), "lease"), first.message.as_deref().unwrap_or_default());
                Err(Failure::Other(INCOMPLETE, format!("{leases} could not be changed; {:?}: {why}", first.key)))
            }
        }
    }
}

fn outcome(outcome: ChangeOutcome) -> Cell {
    let style = match outcome {
        ChangeOutcome::Changed => GOOD,
        ChangeOutcome::Failed => BAD,
        ChangeOutcome::Unchanged => DIM,
        _ => PLAIN,
    };
    (word(&outcome), style)
}

fn describe(changes: &Changes, shows_checkpoints: bool) -> Vec<String> {
    let screen = Screen::find();
    let row = |change: &Change| -> Vec<Cell> {
        let shown = |text: &Option<String>| if shows_checkpoints { checkpoint(text.as_deref()) } else { String::new() };
        vec![
            (escape(&change.key), PLAIN),
            (change.holder.as_deref().map_or("-".into(), escape), PLAIN),
            (shown(&change.from), PLAIN),
            (shown(&change.to), PLAIN),
            outcome(change.outcome),
            (escape(change.message.as_deref().unwrap_or(if change.reopens { "reopens it" } else { "" })), PLAIN),
        ]
    };
    let rows: Vec<_> = changes.changes.iter().map(row).collect();
    let worker_row = |it: &WorkerChange| {
        vec![(escape(&it.id), PLAIN), outcome(it.outcome), (escape(it.message.as_deref().unwrap_or_default()), PLAIN)]
    };
    let workers: Vec<_> = changes.workers.iter().map(worker_row).collect();
    let number = |outcome| {
        let leases = count(changes.changes.iter().filter(|change| change.outcome == outcome).count(), "lease");
        let ordered = count(changes.workers.iter().filter(|worker| worker.outcome == outcome).count(), "worker");
        if workers.is_empty() { leases } else { format!("{ordered} and {leases}") }
    };
    let verdict = match changes.executed {
        true => format!("Changed {}.", number(ChangeOutcome::Changed)),
        false if rows.is_empty() && workers.is_empty() => "There is nothing to change.".to_owned(),
        false => format!("This is a preview. Add --execute to change {}.", number(ChangeOutcome::Planned)),
    };
    // A command gets one line however long, so that all of it is copied.
    let notes = std::iter::once(&verdict).chain(&changes.notes).flat_map(|note| match note.split_once(": leasekit ") {
        Some((words, command)) => vec![format!("{}:", escape(words)), format!("  leasekit {}", escape(command))],
        None => screen.wrap(&escape(note), 0),
    });
    let leases = screen.table(&["KEY", "HOLDER", "FROM", "TO", "OUTCOME", ""], &rows);
    join(vec![leases, screen.table(&["WORKER", "OUTCOME", ""], &workers), notes.collect()])
}
