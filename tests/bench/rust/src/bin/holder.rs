//! A worker that only holds leases, with default settings. Arguments: the table, and `heartbeats` or `short`.

use leasekit::{Event, Hold};

#[tokio::main]
async fn main() -> Result<(), leasekit::Error> {
    let table = std::env::args().nth(1).expect("the table is given");
    let client = aws_sdk_dynamodb::Client::new(&aws_config::load_from_env().await);
    leasekit::share(leasekit::dynamodb(client, table))
        .heartbeats(std::env::args().nth(2).is_some_and(|mode| mode == "heartbeats"))
        .on_event(|event| {
            if let Event::Lost { key, .. } = event {
                println!("@ lost {key}");
            }
        })
        .run(|lease: Hold| async move {
            println!("@ start {}", lease.key());
            lease.signal().cancelled().await;
            println!("@ end {}", lease.key());
            Ok(())
        })
        .await
}
