//! A `Config` for each of the servers that one names. The driver would wait for ever on the first that is silent.

use std::time::Duration;

use tokio_postgres::{
    Config,
    config::{Host, SslMode, SslNegotiation, TargetSessionAttrs},
};

/// The driver then goes on to the next address of a host's name.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(4);

/// At least one.
pub(super) fn each_server(config: &Config) -> Vec<Config> {
    let (hosts, addresses, ports) = (config.get_hosts(), config.get_hostaddrs(), config.get_ports());
    let count = hosts.len().max(addresses.len());
    let fits = |length| length == 0 || length == count;
    // The driver says what is wrong with lists that do not match.
    if count < 2 || !fits(hosts.len()) || !fits(addresses.len()) || !(fits(ports.len()) || ports.len() == 1) {
        return vec![adjusted(config.clone())];
    }
    let is_cluster = !addresses.is_empty() || ports.len() > 1 || hosts.iter().any(|it| matches!(it, Host::Tcp(_)));
    let server = |index: usize| {
        let mut one = without_servers(config);
        match hosts.get(index) {
            Some(Host::Tcp(name)) => _ = one.host(name),
            #[cfg(unix)]
            Some(Host::Unix(path)) => _ = one.host_path(path),
            None => {}
        }
        _ = addresses.get(index).map(|address| one.hostaddr(*address));
        _ = ports.get(index).or(ports.first()).map(|port| one.port(*port));
        // Leases are of no use on a replica, which may well be the first to answer.
        if is_cluster && one.get_target_session_attrs() == TargetSessionAttrs::Any {
            one.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        adjusted(one)
    };
    (0..count).map(server).collect()
}

fn adjusted(mut config: Config) -> Config {
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(SOCKET_TIMEOUT);
    }
    // As in libpq: a Unix socket never has TLS, whatever is asked for.
    if config.get_hostaddrs().is_empty() && !config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_))) {
        config.ssl_mode(SslMode::Disable).ssl_negotiation(SslNegotiation::Postgres);
    }
    config
}

/// A `Config` can only gain hosts.
fn without_servers(all: &Config) -> Config {
    let mut one = Config::new();
    _ = all.get_user().map(|it| one.user(it));
    _ = all.get_password().map(|it| one.password(it));
    _ = all.get_dbname().map(|it| one.dbname(it));
    _ = all.get_options().map(|it| one.options(it));
    _ = all.get_application_name().map(|it| one.application_name(it));
    _ = all.get_connect_timeout().map(|it| one.connect_timeout(*it));
    _ = all.get_tcp_user_timeout().map(|it| one.tcp_user_timeout(*it));
    _ = all.get_keepalives_interval().map(|it| one.keepalives_interval(it));
    _ = all.get_keepalives_retries().map(|it| one.keepalives_retries(it));
    one.ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle())
        .target_session_attrs(all.get_target_session_attrs())
        .load_balance_hosts(all.get_load_balance_hosts());
    one
}
