//! The Java classes by which a properties file chooses its credentials, as the providers that do the same here.

use aws_config::{
    Region, SdkConfig, ecs::EcsCredentialsProvider, environment::EnvironmentVariableCredentialsProvider,
    imds::credentials::ImdsCredentialsProvider, meta::credentials::CredentialsProviderChain,
    profile::ProfileFileCredentialsProvider, provider_config::ProviderConfig, sts::AssumeRoleProvider,
    web_identity_token::WebIdentityTokenCredentialsProvider,
};
use aws_sdk_dynamodb::config::SharedCredentialsProvider;

use super::file::Properties;

/// The first that has credentials is used.
#[derive(Clone)]
pub struct Providers(Vec<Provider>);

#[derive(Clone)]
enum Provider {
    Default,
    Environment,
    Profile(Option<String>),
    Container,
    Instance,
    WebIdentity,
    Role(Role),
}

#[derive(Clone, Default)]
struct Role {
    arn: String,
    session: String,
    external_id: Option<String>,
    /// Those of STS.
    endpoint: Option<String>,
    region: Option<String>,
}

impl Providers {
    /// Reads `CLASS|ARGUMENT|…,CLASS…` from one of `keys`, or a class and its profile from the members of the first.
    pub fn read(file: &mut Properties, keys: &[&str]) -> Result<Option<Providers>, String> {
        let class_key = format!("{}.class", keys[0]);
        let Some(mut list) = file.agreed(&[keys, &[&class_key]].concat())? else { return Ok(None) };
        if let Some(profile) = file.text(&format!("{}.profileName", keys[0]))? {
            list = format!("{list}|{profile}");
        }
        let parse = |text: &str| {
            // Its arguments may be secret.
            let class = text.split('|').next().unwrap_or_default();
            Provider::parse(text).ok_or_else(|| {
                format!(
                    "names the credentials provider {class:?}, which leasekit cannot follow as it is given; give \
                     DefaultCredentialsProvider, and choose the credentials or the role with AWS_PROFILE or the other \
                     AWS variables"
                )
            })
        };
        let providers = list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(parse);
        Ok(Some(Providers(providers.collect::<Result<_, _>>()?)).filter(|it| !it.0.is_empty()))
    }

    pub async fn build(&self, usual: &SdkConfig) -> CredentialsProviderChain {
        let mut chain: Option<CredentialsProviderChain> = None;
        for provider in &self.0 {
            let provider = provider.build(usual).await;
            chain = Some(match chain {
                Some(chain) => chain.or_else("properties", provider),
                None => CredentialsProviderChain::first_try("properties", provider),
            });
        }
        chain.expect("the list is never empty")
    }
}

impl Provider {
    /// It knows the names in both versions of the AWS SDK for Java.
    fn parse(text: &str) -> Option<Provider> {
        let parts: Vec<&str> = text.split('|').collect();
        let (package, class) = parts[0].rsplit_once('.').unwrap_or(("", parts[0]));
        if !(package.is_empty() || package.starts_with("software.amazon.") || package.starts_with("com.amazonaws.")) {
            return None;
        }
        Some(match (class, &parts[1..]) {
            ("DefaultCredentialsProvider" | "DefaultAWSCredentialsProviderChain", []) => Provider::Default,
            ("EnvironmentVariableCredentialsProvider", []) => Provider::Environment,
            ("ProfileCredentialsProvider", name @ ([] | [_])) => Provider::Profile(name.first().map(|&it| it.into())),
            ("ContainerCredentialsProvider", []) => Provider::Container,
            ("InstanceProfileCredentialsProvider", []) => Provider::Instance,
            ("WebIdentityTokenFileCredentialsProvider" | "WebIdentityTokenCredentialsProvider", []) => {
                Provider::WebIdentity
            }
            (
                "StsAssumeRoleCredentialsProvider"
                | "KclStsAssumeRoleCredentialsProvider"
                | "STSAssumeRoleSessionCredentialsProvider"
                | "KclSTSAssumeRoleSessionCredentialsProvider",
                [arn, session, options @ ..],
            ) => Provider::Role(Role::parse(arn, session, options)?),
            _ => return None,
        })
    }

    async fn build(&self, usual: &SdkConfig) -> SharedCredentialsProvider {
        let config = ProviderConfig::without_region().with_region(usual.region().cloned());
        match self {
            Provider::Default => usual.credentials_provider().expect("the usual settings have the default chain"),
            Provider::Environment => SharedCredentialsProvider::new(EnvironmentVariableCredentialsProvider::new()),
            Provider::Profile(name) => {
                let builder = ProfileFileCredentialsProvider::builder().configure(&config);
                SharedCredentialsProvider::new(name.iter().fold(builder, |it, name| it.profile_name(name)).build())
            }
            Provider::Container => {
                SharedCredentialsProvider::new(EcsCredentialsProvider::builder().configure(&config).build())
            }
            Provider::Instance => {
                SharedCredentialsProvider::new(ImdsCredentialsProvider::builder().configure(&config).build())
            }
            Provider::WebIdentity => SharedCredentialsProvider::new(
                WebIdentityTokenCredentialsProvider::builder().configure(&config).build(),
            ),
            Provider::Role(role) => SharedCredentialsProvider::new(role.build(usual).await),
        }
    }
}

impl Role {
    fn parse(arn: &str, session: &str, options: &[&str]) -> Option<Role> {
        let mut role = Role { arn: arn.into(), session: session.into(), ..Role::default() };
        for (name, value) in options.iter().filter_map(|option| option.split_once('=')) {
            match name {
                "externalId" => role.external_id = Some(value.into()),
                "endpointRegion" => role.region = Some(value.into()),
                "endpoint" => {
                    let (url, region) = value.split_once('^')?;
                    let scheme = if url.contains("://") { "" } else { "https://" };
                    (role.endpoint, role.region) = (Some([scheme, url].concat()), Some(region.into()));
                }
                // KCL passes over these too.
                _ => {}
            }
        }
        Some(role)
    }

    async fn build(&self, usual: &SdkConfig) -> AssumeRoleProvider {
        let region = self.region.clone().map(Region::new).or(usual.region().cloned());
        let loader = aws_config::from_env().region(region);
        let sts = self.endpoint.iter().fold(loader, |loader, url| loader.endpoint_url(url)).load().await;
        let builder = AssumeRoleProvider::builder(&self.arn).session_name(&self.session).configure(&sts);
        self.external_id.iter().fold(builder, |builder, id| builder.external_id(id)).build().await
    }
}
