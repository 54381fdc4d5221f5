//! The client's certificate and its key.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::KeyProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey};

use super::super::settings::{Environment, File, Settings};
use super::certificate::public_key;
use crate::error::Result;
use crate::limits::CERTIFICATE_FILE_BYTES;

pub(super) struct Identity {
    files: Files,
    /// What the files held when they last made a pair.
    latest: Mutex<Arc<CertifiedKey>>,
}

struct Files {
    certificate: File,
    key: File,
    provider: &'static dyn KeyProvider,
}

impl Identity {
    /// As in libpq, a certificate that does not exist is no error, since the server may need none.
    pub(super) fn find(
        settings: &Settings,
        environment: Environment<'_>,
        provider: &'static dyn KeyProvider,
    ) -> Result<Option<Self>> {
        if settings.choice("sslcertmode", &[("disable", false), ("allow", true)])? == Some(false) {
            return Ok(None);
        }
        let file = |name, default| {
            let named = settings.get(name).map(File::named_by);
            named.or_else(|| Some(File::at(name, environment.tls_file(default)?)))
        };
        let Some(certificate) = file("sslcert", "postgresql.crt").filter(File::exists) else {
            return Ok(None);
        };
        let key = file("sslkey", "postgresql.key")
            .ok_or_else(|| settings.refuse("sslkey", "name the key that goes with sslcert"))?;
        let files = Files { certificate, key, provider };
        Ok(Some(Self { latest: Mutex::new(files.load()?), files }))
    }
}

impl Files {
    fn load(&self) -> Result<Arc<CertifiedKey>> {
        let pem = self.certificate.read(CERTIFICATE_FILE_BYTES)?;
        let chain = Vec::from_iter(CertificateDer::pem_slice_iter(&pem).flatten());
        let certified = chain.first().and_then(public_key);
        let certified = certified
            .ok_or_else(|| self.certificate.refuse("name a PEM file that has a certificate"))?;
        let key = self.load_key()?;
        // rustls would make this check itself, but it cannot read a certificate of version 1.
        if key.public_key().is_some_and(|public| public != certified) {
            return Err(self.key.refuse("it is not the key of sslcert, so name the one that is"));
        }
        Ok(Arc::new(CertifiedKey::new(chain, key)))
    }

    fn load_key(&self) -> Result<Arc<dyn SigningKey>> {
        let bytes = self.key.read_secret(CERTIFICATE_FILE_BYTES, true)?;
        let text = String::from_utf8_lossy(&bytes);
        if text.contains("BEGIN ENCRYPTED") || text.contains("Proc-Type: 4,ENCRYPTED") {
            let remedy = "laneq cannot use sslpassword, so decrypt the key with `openssl pkey`";
            return Err(self.key.refuse(remedy));
        }
        let der = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| bytes.try_into().ok());
        der.and_then(|der| self.provider.load_private_key(der).ok()).ok_or_else(|| {
            self.key
                .refuse("use an unencrypted key: RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })
    }
}

impl ResolvesClientCert for Identity {
    /// The files are read again, because a certificate can be renewed while the broker runs.
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        match self.files.load() {
            Ok(renewed) => *self.latest.lock() = renewed,
            Err(cause) => {
                tracing::warn!(target: "laneq", %cause, "the earlier client certificate is used");
            }
        }
        Some(self.latest.lock().clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}
