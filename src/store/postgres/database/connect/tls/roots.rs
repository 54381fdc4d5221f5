//! Which authorities are trusted.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor};

use super::super::settings::{Environment, File, Settings};
use crate::error::{Error, Result};
use crate::limits::CERTIFICATE_FILE_BYTES;

#[derive(Debug)]
pub(super) struct Roots {
    pub(super) anchors: Vec<TrustAnchor<'static>>,
    /// The certificate of each anchor, which has the dates and the limits that an anchor lacks.
    pub(super) certificates: Vec<CertificateDer<'static>>,
    /// They are the system's.
    pub(super) are_public: bool,
}

pub(super) fn names_system(settings: &Settings) -> bool {
    settings.get("sslrootcert").is_some_and(|value| value.bytes == b"system")
}

impl Roots {
    /// A file of roots is used in every mode. If they `are_needed`, the system's stand in for it.
    pub(super) fn find(
        settings: &Settings,
        environment: Environment<'_>,
        are_needed: bool,
    ) -> Result<Option<Self>> {
        if names_system(settings) {
            return Self::of_system(environment).map(Some);
        }
        let default =
            |field, name| Some(File::at(field, environment.tls_file(name)?)).filter(File::exists);
        let named = settings.get("sslrootcert").map(File::named_by);
        let Some(file) = named.or_else(|| default("sslrootcert", "root.crt")) else {
            return are_needed.then(|| Self::of_system(environment)).transpose();
        };
        if let Some(list) = default("sslcrl", "root.crl") {
            return Err(list.refuse("laneq does not check revocation lists, so move it away"));
        }
        let pem = file.read(CERTIFICATE_FILE_BYTES)?;
        let remedy = "it has no certificate, so name a PEM file that has the authority's";
        let roots = Self::new(CertificateDer::pem_slice_iter(&pem).flatten().collect(), false);
        roots.map(Some).ok_or_else(|| file.refuse(remedy))
    }

    fn of_system(environment: Environment<'_>) -> Result<Self> {
        // The loader reads the file that this variable names, however large it is.
        let file = environment.path("SSL_CERT_FILE").map(|path| File::at("SSL_CERT_FILE", path));
        if let Some(file) = file.filter(File::exists) {
            file.read(CERTIFICATE_FILE_BYTES)?;
        }
        let remedy = "the system has no certificate, so name a PEM file that has the authority's";
        Self::new(rustls_native_certs::load_native_certs().certs, true)
            .ok_or_else(|| Error::invalid("sslrootcert", "system", remedy))
    }

    fn new(certificates: Vec<CertificateDer<'static>>, are_public: bool) -> Option<Self> {
        let (anchors, certificates): (Vec<_>, _) = certificates
            .into_iter()
            .filter_map(|der| Some((webpki::anchor_from_trusted_cert(&der).ok()?.to_owned(), der)))
            .unzip();
        (!anchors.is_empty()).then_some(Self { anchors, certificates, are_public })
    }
}
