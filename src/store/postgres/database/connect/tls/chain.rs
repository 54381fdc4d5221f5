//! Whether a trusted authority vouches for the server's certificate.
//!
//! webpki judges every certificate that it can. It cannot take one of version 1, or one marked as
//! an authority's, as a server's, and the recipes in PostgreSQL's manual make just those.

use std::cell::Cell;

use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};

use super::certificate::{Algorithms, Certificate, Fault};
use super::roots::Roots;

/// The most authorities between a server and a root, as in webpki.
const INTERMEDIATES: usize = 6;

pub(super) struct Chain<'a> {
    pub(super) server: &'a CertificateDer<'a>,
    pub(super) intermediates: &'a [CertificateDer<'a>],
    pub(super) roots: &'a Roots,
    pub(super) algorithms: &'a Algorithms,
    pub(super) now: UnixTime,
}

pub(super) struct Verified {
    /// An authority may sign only for certain names. Only the `subjectAltName` was held to that.
    pub(super) has_name_constraints: bool,
}

impl Chain<'_> {
    pub(super) fn verify(&self) -> Result<Verified, Fault> {
        if self.roots.certificates.contains(self.server) {
            let server = Certificate::parse(self.server)?;
            if server.is_self_issued() {
                server.check_as_server(self.now)?;
                return Ok(Verified { has_name_constraints: false });
            }
        }
        match self.verify_with_webpki() {
            Err(Fault::Other(
                webpki::Error::UnsupportedCertVersion | webpki::Error::CaUsedAsEndEntity,
            )) => self.verify_link_by_link(),
            verdict => verdict,
        }
    }

    fn verify_with_webpki(&self) -> Result<Verified, Fault> {
        let server = EndEntityCert::try_from(self.server).map_err(translate)?;
        let (has_name_constraints, own_fault) = (Cell::new(false), Cell::new(None));
        // A path that is refused here makes webpki look for another.
        let check = |path: &VerifiedPath<'_>| {
            let checked = self.check_authorities(path).map(|has| has_name_constraints.set(has));
            checked
                .map_err(|fault| own_fault.set(Some(fault)))
                .or(Err(webpki::Error::UnknownIssuer))
        };
        let Self { algorithms, roots, intermediates, now, .. } = *self;
        let usage = KeyUsage::server_auth();
        server
            .verify_for_usage(
                algorithms,
                &roots.anchors,
                intermediates,
                now,
                usage,
                None,
                Some(&check),
            )
            .map_err(|error| own_fault.take().unwrap_or_else(|| translate(error)))?;
        Certificate::parse(self.server)?.check_as_server(now)?;
        Ok(Verified { has_name_constraints: has_name_constraints.get() })
    }

    /// Unlike OpenSSL, webpki ignores the dates and the limits of a root, and every `keyUsage`.
    /// Returns whether any authority has name constraints.
    fn check_authorities(&self, path: &VerifiedPath<'_>) -> Result<bool, Fault> {
        let mut roots = self.roots.anchors.iter().zip(&self.roots.certificates);
        let root = roots.find(|(anchor, _)| std::ptr::eq(*anchor, path.anchor()));
        let root = root.ok_or(Fault::UnknownIssuer)?.1.clone();
        let intermediates = path.intermediate_certificates().map(|one| (one.der(), false));
        let mut has_name_constraints = false;
        for (below, (der, is_root)) in intermediates.chain([(root, true)]).enumerate() {
            let authority = Certificate::parse(&der)?;
            authority.check_as_authority(self.now, below, is_root)?;
            has_name_constraints |= authority.has_name_constraints();
        }
        Ok(has_name_constraints)
    }

    /// Takes the first sound issuer at each step and never goes back, which bounds the work.
    fn verify_link_by_link(&self) -> Result<Verified, Fault> {
        let server = Certificate::parse(self.server)?;
        server.check_as_server(self.now)?;
        let roots = self.roots.certificates.iter().map(|der| (der, true));
        let candidates = roots.chain(self.intermediates.iter().map(|der| (der, false)));
        let mut candidates = Vec::from_iter(
            candidates.filter_map(|(der, is_root)| Some((Certificate::parse(der).ok()?, is_root))),
        );
        let mut subject = server;
        for below in 0..=INTERMEDIATES {
            let mut fault = Fault::UnknownIssuer;
            let found = candidates.iter().position(|(issuer, is_root)| {
                issuer.fields.subject == subject.fields.issuer
                    && self
                        .check_link(&subject, issuer, below, *is_root)
                        .map_err(|it| fault = it)
                        .is_ok()
            });
            match candidates.remove(found.ok_or(fault)?) {
                (_, true) => return Ok(Verified { has_name_constraints: false }),
                (issuer, false) => subject = issuer,
            }
        }
        Err(Fault::UnknownIssuer)
    }

    fn check_link(
        &self,
        subject: &Certificate<'_>,
        issuer: &Certificate<'_>,
        below: usize,
        is_root: bool,
    ) -> Result<(), Fault> {
        subject.check_signed_by(issuer, self.algorithms)?;
        issuer.check_as_authority(self.now, below, is_root)?;
        // Only webpki can apply them, and they must not be skipped.
        if issuer.has_name_constraints() { Err(Fault::NameConstraints) } else { Ok(()) }
    }
}

fn translate(error: webpki::Error) -> Fault {
    use webpki::Error::*;
    match error {
        UnknownIssuer => Fault::UnknownIssuer,
        CertExpired { .. } | CertNotValidYet { .. } | InvalidCertValidity => Fault::OutOfDate,
        EndEntityUsedAsCa | PathLenConstraintViolated => Fault::NotAnAuthority,
        RequiredEkuNotFoundContext(_) => Fault::WrongPurpose,
        NameConstraintViolation => Fault::ForbiddenName,
        UnsupportedCriticalExtension => Fault::CriticalExtension,
        InvalidSignatureForPublicKey
        | UnsupportedSignatureAlgorithmContext(_)
        | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => Fault::Signature,
        other => Fault::Other(other),
    }
}
