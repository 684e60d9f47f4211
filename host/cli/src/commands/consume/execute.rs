//! Setting the consumer up from the flags, and running it.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use leasekit::{
    Store, kinesis,
    url::{Address, aws, streams::Client},
};
use leasekit_core::stream::is_dynamodb_arn;

use super::{
    Consume,
    multilang::{Guess, Processors},
    output::Output,
    properties::{self, Extras},
};
use crate::{
    child::{Program, Supervisor},
    failure::Failure,
    signals::Stop,
    store::StoreAddress,
};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(600);

impl Consume {
    pub async fn execute(mut self) -> Result<(), Failure> {
        let extras = self.properties.take().map(|path| properties::apply(&path, &mut self)).transpose()?;
        let extras = extras.unwrap_or_default();
        let program = self.multilang.then(|| Program::find(std::mem::take(&mut self.command))).transpose()?;
        let stop = Stop::listen()?;
        let Some(connected) = stop.leave.run_until_cancelled(self.connect(&extras)).await else { return Ok(()) };
        let (store, client) = connected?;
        let (duration, response_timeout) =
            (self.common.lease_duration, self.response_timeout.unwrap_or(RESPONSE_TIMEOUT));
        let shortest_term = self.wind_up_timeout.map_or(duration, |timeout| timeout.min(duration));
        let is_dynamodb = matches!(client, Client::Dynamodb(_));
        let mut consume = self.set_up(store, client).await?.cancel_on(stop.leave.clone()).hurry_on(stop.hurry.clone());
        if extras.keeps_finished_shards {
            consume = consume.keep_finished_shards();
        }

        if let Some(program) = program {
            let supervisor = Supervisor::start(shortest_term).await?;
            let (wind_ups, stopping, guess) = (extras.wind_ups, stop.leave, Guess::default());
            let processors = Arc::new(Processors { program, supervisor, response_timeout, wind_ups, stopping, guess });
            return Ok(consume.manual_checkpoints().run_shards(move |shard| processors.clone().run(shard)).await?);
        }
        let output = Output::start(stop.hurry, is_dynamodb)?;
        let fault = output.fault.clone();
        consume.run(move |batch| output.clone().print(batch)).await?;
        match fault.get().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            Some(error) => Err(Failure::Unusable(format!("cannot write the output: {error}"))),
            None => Ok(()),
        }
    }

    async fn connect(&self, Extras { clients, safeguards, .. }: &Extras) -> Result<(Arc<dyn Store>, Client), Failure> {
        let (config, creates) = (clients.config().await, !self.common.no_create);
        let store = match &self.common.store {
            StoreAddress::Named(Address::Dynamodb { table, home_region }) => {
                let client = clients.dynamodb(&config).await;
                let store = aws::store(client.clone(), table, home_region.as_deref(), creates);
                safeguards.apply(&client, table, &*store, creates).await?;
                store
            }
            address => address.store(creates).await?,
        };
        let client = match &self.streams[0] {
            stream if is_dynamodb_arn(stream) => Client::new(&config, stream),
            _ => Client::Kinesis(clients.kinesis(&config).await),
        };
        Ok((store, client))
    }

    async fn set_up(self, store: Arc<dyn Store>, client: Client) -> Result<kinesis::Consume, Failure> {
        let heartbeats = self.common.has_heartbeats(&store);
        let mut consume = client.consume(store, &self.streams, self.multi_stream);
        consume = consume
            .from(self.from)
            .max_records(self.max_records)
            .poll_interval(self.poll_interval)
            .min_read_interval(self.min_read_interval)
            .checkpoint_interval(self.checkpoint_interval)
            .lease_duration(self.common.lease_duration)
            .heartbeats(heartbeats)
            .stop_on_error(self.common.stop_on_error)
            .store_error_text(self.common.store_error_text)
            .kcl(self.kcl.into());
        macro_rules! if_given {
            ($($name:ident: $value:expr),*) => {
                $(consume = $value.into_iter().fold(consume, kinesis::Consume::$name);)*
            };
        }
        if_given!(worker: self.worker, capacity: self.common.capacity, address: self.common.address);
        if_given!(max_leases: self.max_leases, fan_out: self.fan_out);
        if_given!(idle_interval: self.idle_interval, wind_up_timeout: self.wind_up_timeout);
        if let Some(address) = self.common.listen {
            consume = consume.monitor(crate::listen::serve(&address).await?);
        }
        if self.weigh_by_throughput {
            consume = consume.weigh_by_throughput();
        }
        if self.skip_foreign_parts {
            consume = consume.skip_foreign_parts();
        }
        Ok(consume)
    }
}
