//! `sslmode` and the certificates, with libpq's meaning.

use std::{path::Path, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{Socket, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Url, wrong};
use leasekit_core::base::InvalidSetting;

/// It reads the certificates for each connection, since they may have been rotated.
#[derive(Clone)]
pub(super) struct Tls(Arc<Url>);

impl Tls {
    /// Also returns the mode in the driver's terms, which say only whether to encrypt.
    pub fn new(url: Arc<Url>) -> Result<(&'static str, Tls), InvalidSetting> {
        Ok((connector(&url)?.0, Tls(url)))
    }
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
    type TlsConnect = <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect;
    type Error = String;

    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, String> {
        let (_, mut connector) = connector(&self.0).map_err(|failure| failure.to_string())?;
        MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, host).map_err(|error| error.to_string())
    }
}

fn connector(url: &Url) -> Result<(&'static str, MakeRustlsConnect), InvalidSetting> {
    let is_socket = |hosts: String| hosts.split(',').all(|host| host.starts_with('/'));
    let is_local = url.get("hostaddr").is_none() && url.get("host").is_some_and(is_socket);
    let trusts_system = !is_local && url.get("sslrootcert").is_some_and(|roots| roots == "system");
    let given = url.get("sslmode").unwrap_or_else(|| if trusts_system { "verify-full" } else { "prefer" }.into());
    let given = if is_local { "disable" } else { &*given };
    let mode = match given {
        "disable" => "disable",
        "allow" | "prefer" => "prefer",
        "require" | "no-verify" | "verify-ca" | "verify-full" => "require",
        _ => {
            return Err(wrong(
                "have an unknown sslmode; give disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    let checks_name = given == "verify-full";
    let file = |name, default| url.file(name, default).filter(|_| mode != "disable");
    let roots = match file("sslrootcert", ".postgresql/root.crt") {
        _ if trusts_system && !checks_name => {
            return Err(wrong("trust the system's roots, which needs sslmode=verify-full"));
        }
        _ if trusts_system => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(read(&path)?),
        None if given.starts_with("verify") => {
            return Err(wrong("verify the server, and have no root certificate; give sslrootcert a file, or system"));
        }
        None => None,
    };
    if roots.is_some() && !trusts_system && file("sslcrl", ".postgresql/root.crl").is_some() {
        return Err(wrong("include ~/.postgresql/root.crl, and leasekit checks no revocations; use another HOME"));
    }
    let versions = match url.get("ssl_min_protocol_version") {
        Some(least) if least.eq_ignore_ascii_case("TLSv1.3") => &[&rustls::version::TLS13][..],
        _ => rustls::DEFAULT_VERSIONS,
    };

    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let unusable = |error: Error| wrong(&format!("cannot be used for TLS: {error}"));
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions).map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (file("sslcert", ".postgresql/postgresql.crt"), file("sslkey", ".postgresql/postgresql.key"))
    {
        (Some(chain), Some(key)) => builder
            .with_client_auth_cert(read(&chain)?, read::<PrivateKeyDer<'_>>(&key)?.remove(0))
            .map_err(unusable)?,
        (Some(_), None) => return Err(wrong("have a client certificate without its key; give sslkey")),
        (None, _) => builder.with_no_client_auth(),
    };
    config.enable_sni = url.get("sslsni").is_none_or(|it| it != "0");
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

/// At least one.
fn read<T: PemObject>(path: &Path) -> Result<Vec<T>, InvalidSetting> {
    let fault = |fault: &str| InvalidSetting::new(format!("the PEM file {path:?} {fault}"));
    let text = crate::url::text::read(path).map_err(|it| fault(&it))?;
    let found: Result<Vec<T>, _> = T::pem_slice_iter(text.as_bytes()).collect();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| fault("has no certificate or unencrypted key; check its name"))
}

/// rustls checks all or nothing, and libpq has steps between.
#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted and the server is not verified.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is often given as its own root, and a chain cannot end in an authority.
        if !roots.contains(certificate) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
