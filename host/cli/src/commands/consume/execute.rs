//! Setting the consumer up from the flags, and running it.

use std::{io::ErrorKind, sync::Arc};

use aws_config::SdkConfig;
use leasekit::{Store, dynamodb_streams, kinesis};

use super::{
    Consume,
    multilang::Processors,
    output::Output,
    properties::{self, Addresses},
};
use crate::{
    aws::{self, Client},
    child::{Program, Supervisor},
    failure::Failure,
    signals::Stop,
    store::StoreAddress,
};

fn with_endpoint(config: &SdkConfig, endpoint: Option<String>) -> SdkConfig {
    endpoint.map_or_else(|| config.clone(), |endpoint| config.to_builder().endpoint_url(endpoint).build())
}

impl Consume {
    pub async fn execute(mut self) -> Result<(), Failure> {
        let addresses = self.properties.take().map(|path| properties::apply(&path, &mut self)).transpose()?;
        let program = self.multilang.then(|| Program::find(std::mem::take(&mut self.command))).transpose()?;
        let stop = Stop::listen()?;
        let (store, client) = self.connect(addresses.unwrap_or_default()).await?;
        let (duration, response_timeout) = (self.common.lease_duration, self.response_timeout);
        let shortest_term = self.wind_up_timeout.map_or(duration, |timeout| timeout.min(duration));
        let is_dynamodb = matches!(client, Client::Dynamodb(_));
        let consume = self.set_up(store, client).await?.cancel_on(stop.leave).hurry_on(stop.hurry.clone());

        if let Some(program) = program {
            let supervisor = Supervisor::start(shortest_term).await?;
            let processors = Arc::new(Processors { program, supervisor, response_timeout });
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

    async fn connect(&self, addresses: Addresses) -> Result<(Arc<dyn Store>, Client), Failure> {
        let (config, creates) = (aws::config_in(addresses.region).await, !self.common.no_create);
        let store = match &self.common.store {
            StoreAddress::Dynamodb(table) => {
                let client = aws_sdk_dynamodb::Client::new(&with_endpoint(&config, addresses.dynamodb_endpoint));
                Arc::new(leasekit::dynamodb(client, table).create(creates))
            }
            address => address.store(creates).await?,
        };
        Ok((store, Client::new(&with_endpoint(&config, addresses.kinesis_endpoint), &self.streams[0])))
    }

    async fn set_up(self, store: Arc<dyn Store>, client: Client) -> Result<kinesis::Consume, Failure> {
        let heartbeats = self.common.has_heartbeats(&store);
        let only = self.streams.first().filter(|_| self.streams.len() == 1 && !self.multi_stream);
        let mut consume = match (client, only) {
            (Client::Kinesis(client), Some(stream)) => kinesis::consume(store, client, stream),
            (Client::Kinesis(client), None) => kinesis::consume_streams(store, client, &self.streams),
            (Client::Dynamodb(client), Some(stream)) => dynamodb_streams::consume(store, client, stream),
            (Client::Dynamodb(client), None) => dynamodb_streams::consume_streams(store, client, &self.streams),
        };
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
