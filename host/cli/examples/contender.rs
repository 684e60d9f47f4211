//! A contender that `tests/system/locks` drives line by line: `contender lock|elect STORE NAME LEASE_MS`.

use std::time::Duration;

use leasekit::{
    BoxError,
    recipes::{Backend, Leadership, Turn},
};
use tokio::io::{AsyncBufReadExt, BufReader};

enum Held {
    Lock(Turn),
    Lead(Leadership),
}

impl Held {
    fn turn(&self) -> &Turn {
        match self {
            Held::Lock(turn) => turn,
            Held::Lead(leadership) => leadership,
        }
    }
}

async fn dynamodb() -> aws_sdk_dynamodb::Client {
    aws_sdk_dynamodb::Client::new(&aws_config::load_from_env().await)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [role, store, name, lease_ms] = &arguments[..] else {
        return Err("give lock|elect STORE NAME LEASE_MS".into());
    };
    let (scheme, address) = store.split_once(':').ok_or("the store has no scheme")?;
    let place = address.strip_prefix("//").unwrap_or(address);
    let backend: Backend = match scheme {
        "etcd" => leasekit::etcd(place.split(',').map(|server| format!("http://{server}"))).into(),
        "zk" => leasekit::zookeeper(place).into(),
        "dynamodb" => leasekit::dynamodb(dynamodb().await, place).into(),
        _ => leasekit::sqlite(place).into(),
    };
    let duration = Duration::from_millis(lease_ms.parse()?);
    let lock = leasekit::lock(backend.clone(), name).lease_duration(duration);
    let election = leasekit::election(backend, name).lease_duration(duration).value("rust");

    let (mut lines, mut held) = (BufReader::new(tokio::io::stdin()).lines(), None);
    while let Some(line) = lines.next_line().await? {
        match (line.split_once(' ').unwrap_or((&line, "")), &held) {
            (("acquire", _), _) => {
                let won = if role == "lock" {
                    lock.acquire().await.map(Held::Lock)
                } else {
                    election.campaign().await.map(Held::Lead)
                };
                match won {
                    Ok(won) => println!("acquired {}", held.insert(won).turn().token()),
                    Err(error) => println!("failed {error}"),
                }
            }
            (("add", number), Some(held)) => println!("sum {} {}", number.parse::<u64>()? + 1, held.turn().is_held()),
            (("transact", _), Some(held)) => {
                let check = held.turn().condition_check(place);
                let item = aws_sdk_dynamodb::types::TransactWriteItem::builder().condition_check(check).build();
                println!(
                    "transacted {}",
                    dynamodb().await.transact_write_items().transact_items(item).send().await.is_ok()
                );
            }
            (("release", _), _) => {
                let released = if role == "lock" { lock.release().await } else { election.resign().await };
                println!("released {}", released.is_ok());
            }
            _ => return Err(format!("{line:?} is no command now").into()),
        }
    }
    Ok(())
}
