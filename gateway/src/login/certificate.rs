//! Logs in a client that gives no password as the user that its certificate names. TLS has verified the certificate.

use crossdock_engine::GUEST;
use futures_util::future::BoxFuture;
use x509_parser::extensions::GeneralName;

use super::accounts::{as_principal, vouched};
use super::{Attempt, Denial, Method, Outcome};
use crate::config::{CertificateSettings, NameFrom};

pub(super) struct Certificates(pub(super) CertificateSettings);

impl Certificates {
    fn log_in(&self, attempt: &Attempt) -> Outcome {
        let (None, Some(certificate)) = (attempt.user_and_password(), &attempt.peer.certificate) else {
            return Ok(None);
        };
        let name = name_in(certificate, self.0.name_from.value);
        let name = name.ok_or_else(|| Denial::blameless("the certificate does not name one user"))?;
        match (attempt.engine.account(&name), &self.0.roles) {
            (Some(account), _) if name != GUEST => Ok(Some(as_principal(account))),
            (_, Some(roles)) => vouched(attempt, &name, roles, &self.0.virtual_hosts).map(Some),
            (_, None) => Err(Denial::blameless(format!("the certificate is for {name:?}, who may not log in by one"))),
        }
    }
}

impl Method for Certificates {
    fn name(&self) -> &'static str {
        "certificate"
    }

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        Box::pin(std::future::ready(self.log_in(attempt)))
    }
}

fn name_in(certificate: &[u8], part: NameFrom) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    if let NameFrom::CommonName = part {
        // Of two, an authority may have looked at only one.
        let [name] = certificate.subject().iter_common_name().collect::<Vec<_>>()[..] else { return None };
        return name.as_str().ok().map(str::to_owned);
    }
    let alternatives = &certificate.subject_alternative_name().ok()??.value.general_names;
    alternatives.iter().find_map(|name| match (part, name) {
        (NameFrom::Dns, GeneralName::DNSName(name))
        | (NameFrom::Email, GeneralName::RFC822Name(name))
        | (NameFrom::Uri, GeneralName::URI(name)) => Some((*name).to_owned()),
        _ => None,
    })
}
