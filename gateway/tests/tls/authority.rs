//! A certificate authority, and a broker that it has certified.

use std::fs;
use std::path::Path;

use crossdock_tcp::tls::provider;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, CertifiedKey, DnType, IsCa, KeyPair};
use rustls::client::WantsClientCert;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use crate::support::Broker;

pub(crate) const TLS_LISTENERS: [&str; 5] = ["amqp-tls", "stomp-tls", "websocket-tls", "http-tls", "native-tls"];

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn certify(&self, name: &str) -> CertifiedKey<KeyPair> {
        let signing_key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&signing_key, &self.0).unwrap();
        CertifiedKey { cert, signing_key }
    }

    /// Writes `broker.pem`, `broker.key` and `ca.pem`.
    pub(crate) fn write_files(&self, folder: &Path) {
        let broker = self.certify("localhost");
        fs::write(folder.join("broker.pem"), broker.cert.pem()).unwrap();
        fs::write(folder.join("broker.key"), broker.signing_key.serialize_pem()).unwrap();
        fs::write(folder.join("ca.pem"), self.0.pem()).unwrap();
    }

    /// A broker with every TLS listener on. `more` goes on from its `[tls]` table.
    pub(crate) fn start_broker(&self, more: &str) -> Broker {
        let folder = tempfile::tempdir().unwrap();
        self.write_files(folder.path());
        let listeners = TLS_LISTENERS.map(|listener| format!("{listener} = 0\n")).concat();
        let toml = format!("[listeners]\n{listeners}[tls]\ncertificate = 'broker.pem'\nkey = 'broker.key'\n{more}");
        Broker::in_folder(folder, &toml)
    }

    /// Trusts this authority, and shows no certificate.
    pub(crate) fn anonymous_client(&self) -> ClientConfig {
        trusting(self.0.der().clone())
    }

    /// Trusts this authority, and shows a certificate from `issuer`.
    pub(crate) fn client_certified_by(&self, issuer: &Self) -> ClientConfig {
        let CertifiedKey { cert, signing_key } = issuer.certify("client");
        let builder = verifying(self.0.der().clone());
        builder.with_client_auth_cert(vec![cert.into()], signing_key.into()).unwrap()
    }
}

pub(crate) fn trusting(certificate: CertificateDer<'static>) -> ClientConfig {
    verifying(certificate).with_no_client_auth()
}

fn verifying(certificate: CertificateDer<'static>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
}
