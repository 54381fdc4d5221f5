//! Whether a certificate names the host, by libpq's rules.

use rustls::pki_types::{CertificateDer, ServerName};
use webpki::EndEntityCert;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::certificate::{Certificate, Fault};
use super::chain::Verified;

pub(super) fn check(
    der: &CertificateDer<'_>,
    host: &ServerName<'_>,
    chain: &Verified,
) -> Result<(), Fault> {
    if EndEntityCert::try_from(der)
        .is_ok_and(|it| it.verify_is_valid_for_subject_name(host).is_ok())
    {
        return Ok(());
    }
    // The names below are ones that webpki has not held to the constraints.
    if chain.has_name_constraints {
        return Err(Fault::WrongName);
    }
    let certificate = Certificate::parse(der)?;
    let (text, is_address) = (host.to_str(), matches!(host, ServerName::IpAddress(_)));
    let mut has_name_of_its_kind = false;
    for name in certificate.extension::<SubjectAltName>()?.into_iter().flat_map(|names| names.0) {
        match name {
            // libpq takes an address that is written as a DNS name.
            GeneralName::DnsName(name) if matches(name.as_bytes(), &text, is_address) => {
                return Ok(());
            }
            GeneralName::DnsName(_) => has_name_of_its_kind |= !is_address,
            GeneralName::IpAddress(_) => has_name_of_its_kind |= is_address,
            _ => {}
        }
    }
    let mut attributes = certificate.fields.subject.0.iter().flat_map(|part| part.0.iter());
    match attributes.find(|attribute| attribute.oid == COMMON_NAME) {
        Some(name) if !has_name_of_its_kind && matches(name.value.value(), &text, is_address) => {
            Ok(())
        }
        _ => Err(Fault::WrongName),
    }
}

/// A leading `*` stands for exactly one label of a DNS name.
fn matches(pattern: &[u8], host: &str, is_address: bool) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain @ [_, ..]), Some((_, rest))) if !is_address => {
            domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}
