//! The clients for Kinesis and DynamoDB, as a properties file sets them up. It wins over the AWS variables.

use aws_config::{Region, SdkConfig};

use super::{credentials::Providers, file::Properties};

/// The starts of the keys for the two clients. Nothing is sent to CloudWatch.
const CLIENTS: [&str; 2] = ["kinesisClient", "dynamoDbClient"];
const PROVIDERS: [&str; 2] = ["kinesisCredentialsProvider", "dynamoDBCredentialsProvider"];
/// Parts of a client's keys that say where it connects, or as whom.
const ADDRESSING: [&str; 4] = ["endpoint", "region", "credential", "proxy"];

#[derive(Default)]
struct Client {
    region: Option<String>,
    endpoint: Option<String>,
    uses_fips: Option<bool>,
    uses_dual_stack: Option<bool>,
    providers: Option<Providers>,
}

#[derive(Default)]
pub struct Clients {
    kinesis: Client,
    dynamodb: Client,
}

impl Client {
    fn read(
        file: &mut Properties,
        name: &str,
        (region, endpoint_key): (&Option<String>, &str),
        providers: Option<Providers>,
    ) -> Result<Client, String> {
        let own_region = file.text(&format!("{name}.region"))?;
        if region.as_ref().zip(own_region.as_ref()).is_some_and(|(shared, own)| shared != own) {
            return Err(format!(
                "has regionName and {name}.region, which differ, and KCL may follow either; remove regionName, and give \
                 both kinesisClient.region and dynamoDbClient.region"
            ));
        }
        let endpoint = file.agreed(&[endpoint_key, &format!("{name}.endpointOverride")])?;
        if endpoint.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(format!("has no URL for {endpoint_key}; begin it with https:// or http://"));
        }
        Ok(Client {
            region: own_region.or(region.clone()),
            endpoint,
            uses_fips: file.flag(&format!("{name}.fipsEnabled"))?,
            uses_dual_stack: file.flag(&format!("{name}.dualstackEnabled"))?,
            providers: Providers::read(file, &[&format!("{name}.credentialsProvider")])?.or(providers),
        })
    }
}

/// Each service has a builder of its own. An endpoint in the shared settings would lose to `AWS_ENDPOINT_URL`.
macro_rules! client {
    ($sdk:ident, $client:expr, $usual:expr) => {{
        let (client, mut config) = ($client, $sdk::config::Builder::from($usual));
        if let Some(region) = &client.region {
            config = config.region(Region::new(region.clone()));
        }
        if let Some(providers) = &client.providers {
            config = config.credentials_provider(providers.build($usual).await);
        }
        config = client.endpoint.iter().fold(config, |config, url| config.endpoint_url(url));
        config = client.uses_fips.into_iter().fold(config, |config, on| config.use_fips(on));
        config = client.uses_dual_stack.into_iter().fold(config, |config, on| config.use_dual_stack(on));
        $sdk::Client::from_conf(config.build())
    }};
}

impl Clients {
    pub fn read(file: &mut Properties) -> Result<Clients, String> {
        let region = file.text("regionName")?;
        let basic = Providers::read(file, &[PROVIDERS[0], "AwsCredentialsProvider"])?;
        let for_table = Providers::read(file, &[PROVIDERS[1], "AwsCredentialsProviderDynamoDB"])?.or(basic.clone());
        Ok(Clients {
            kinesis: Client::read(file, CLIENTS[0], (&region, "kinesisEndpoint"), basic)?,
            dynamodb: Client::read(file, CLIENTS[1], (&region, "dynamoDBEndpoint"), for_table)?,
        })
    }

    /// The usual AWS settings. A role is assumed in the stream's region, unless the table would then inherit that.
    pub async fn config(&self) -> SdkConfig {
        leasekit::url::aws::config_in(self.kinesis.region.clone().filter(|_| self.dynamodb.region.is_some())).await
    }

    pub async fn kinesis(&self, usual: &SdkConfig) -> aws_sdk_kinesis::Client {
        client!(aws_sdk_kinesis, &self.kinesis, usual)
    }

    pub async fn dynamodb(&self, usual: &SdkConfig) -> aws_sdk_dynamodb::Client {
        client!(aws_sdk_dynamodb, &self.dynamodb, usual)
    }
}

/// Refuses a key that nothing has asked for, if KCL would connect or sign in differently for it.
pub fn check_ignored(key: &str) -> Result<(), String> {
    let (start, rest) = key.split_once('.').unwrap_or_default();
    let is_addressing = ADDRESSING.iter().any(|part| rest.to_lowercase().contains(part));
    if PROVIDERS.contains(&start) || (CLIENTS.contains(&start) && is_addressing) {
        return Err(format!(
            "has the key {key:?}, which leasekit cannot follow, and without which it might connect or sign in \
             elsewhere; set that with AWS_PROFILE, HTTPS_PROXY or the other AWS variables, and remove the key"
        ));
    }
    Ok(())
}
