//! One worker of the release that this is built against. It answers each line of JSON with one.

use std::io;

use leasekit_core::{base::Machine, worker::Worker};
use serde_json::{from_str, to_string};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut lines = io::stdin().lines();
    let (settings, seed) = from_str(&lines.next().ok_or("no settings came")??)?;
    let mut worker = Worker::new(settings, seed)?;
    println!("{}", to_string(worker.id())?);
    for line in lines {
        let (now, input) = from_str(&line?)?;
        println!("{}", to_string(&worker.step(now, input))?);
    }
    Ok(())
}
