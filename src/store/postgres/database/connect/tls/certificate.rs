//! One X.509 certificate of any version, and the checks that need no more than its issuer.

use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
    UnixTime, alg_id,
};
use sha2::{Digest, Sha256, Sha384, Sha512};
use webpki::RawPublicKeyEntity;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc5280, rfc5912};
use x509_cert::der::{self, Decode, Reader, SliceReader};
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::{TbsCertificate, Version};

pub(super) type Algorithms = [&'static dyn SignatureVerificationAlgorithm];

/// Why the server's certificate is refused, with the remedy.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(
        "no trusted authority has signed it; make sslrootcert a file that has its authority's certificate"
    )]
    UnknownIssuer,
    #[error("it does not name this host; use a name that it has, or sslmode=verify-ca")]
    WrongName,
    #[error("it or an authority's has expired or is not valid yet; renew it, or check the clock")]
    OutOfDate,
    #[error("it was signed by a certificate that may not sign it; have an authority issue it")]
    NotAnAuthority,
    #[error("it is not meant for a server; issue one for serverAuth")]
    WrongPurpose,
    #[error("it or an authority's has an unknown critical extension; issue it without that")]
    CriticalExtension,
    #[error("its authority has name constraints; issue it with CA:FALSE and a subjectAltName")]
    NameConstraints,
    #[error("its names break the name constraints of its authority; have another issue it")]
    ForbiddenName,
    #[error("its signature is wrong or of an unknown kind; check sslrootcert, and use SHA-256")]
    Signature,
    #[error("it or an authority's is malformed ({0}); issue it again")]
    Malformed(#[from] der::Error),
    #[error("{0}; check it with `openssl verify`")]
    Other(webpki::Error),
}

pub(super) struct Certificate<'a> {
    der: &'a CertificateDer<'a>,
    pub(super) fields: TbsCertificate,
    /// The bytes that the issuer signed.
    signed: &'a [u8],
    /// The contents of the signature's `AlgorithmIdentifier`.
    algorithm: &'a [u8],
    signature: &'a [u8],
}

/// webpki reads a certificate of version 1 only as an anchor. This implies no trust.
pub(super) fn public_key(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(webpki::spki_for_anchor(&webpki::anchor_from_trusted_cert(der).ok()?))
}

/// Whether the key of `signer` made `signature`, by any of `algorithms`.
pub(super) fn has_signed(
    signer: &CertificateDer<'_>,
    message: &[u8],
    signature: &[u8],
    mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
) -> bool {
    let Some(key) = public_key(signer) else { return false };
    let Ok(key) = RawPublicKeyEntity::try_from(&key) else { return false };
    algorithms.any(|algorithm| key.verify_signature(algorithm, message, signature).is_ok())
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a CertificateDer<'a>) -> Result<Self, Fault> {
        let mut parts = SliceReader::new(AnyRef::from_der(der)?.value())?;
        let signed = parts.tlv_bytes()?;
        let algorithm = AnyRef::decode(&mut parts)?.value();
        let signature = der::asn1::BitStringRef::decode(&mut parts)?.raw_bytes();
        let fields = parts.finish(TbsCertificate::from_der(signed)?)?;
        Ok(Self { der, fields, signed, algorithm, signature })
    }

    pub(super) fn extension<'s, T: Decode<'s> + AssociatedOid>(
        &'s self,
    ) -> Result<Option<T>, Fault> {
        Ok(self.fields.get::<T>()?.map(|(_is_critical, extension)| extension))
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.fields.issuer == self.fields.subject
    }

    pub(super) fn has_name_constraints(&self) -> bool {
        self.fields.extensions.iter().flatten().any(|one| one.extn_id == NameConstraints::OID)
    }

    pub(super) fn check_signed_by(&self, issuer: &Self, known: &Algorithms) -> Result<(), Fault> {
        let algorithms = known.iter().copied();
        let algorithms = algorithms.filter(|one| *one.signature_alg_id() == *self.algorithm);
        let is_signed = has_signed(issuer.der, self.signed, self.signature, algorithms);
        is_signed.then_some(()).ok_or(Fault::Signature)
    }

    pub(super) fn check_as_server(&self, now: UnixTime) -> Result<(), Fault> {
        self.check_in_any_role(now)?;
        let serves = |key: KeyUsage| {
            key.digital_signature() || key.key_encipherment() || key.key_agreement()
        };
        self.extension()?.is_none_or(serves).then_some(()).ok_or(Fault::WrongPurpose)
    }

    /// `below` counts the authorities between this one and the server.
    pub(super) fn check_as_authority(
        &self,
        now: UnixTime,
        below: usize,
        is_root: bool,
    ) -> Result<(), Fault> {
        self.check_in_any_role(now)?;
        let signs = self.extension::<KeyUsage>()?.map(|usage| usage.key_cert_sign());
        let is_authority = match self.extension()? {
            Some(BasicConstraints { ca, path_len_constraint: most }) => {
                ca && most.is_none_or(|most| below <= most.into())
            }
            // OpenSSL makes these two exceptions for old roots.
            None if self.fields.version == Version::V1 => is_root && self.is_self_issued(),
            None => is_root && signs == Some(true),
        };
        (is_authority && signs != Some(false)).then_some(()).ok_or(Fault::NotAnAuthority)
    }

    fn check_in_any_role(&self, now: UnixTime) -> Result<(), Fault> {
        let validity = self.fields.validity;
        let [first, last] =
            [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        if !(first..=last).contains(&now.as_secs()) {
            return Err(Fault::OutOfDate);
        }
        // Policies restrict nothing, since no particular one is asked for.
        let understood = [
            BasicConstraints::OID,
            ExtendedKeyUsage::OID,
            KeyUsage::OID,
            NameConstraints::OID,
            SubjectAltName::OID,
            rfc5280::ID_CE_CERTIFICATE_POLICIES,
        ];
        let mut extensions = self.fields.extensions.iter().flatten();
        if extensions.any(|one| one.critical && !understood.contains(&one.extn_id)) {
            return Err(Fault::CriticalExtension);
        }
        let serves = |usage: ExtendedKeyUsage| usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH);
        self.extension()?.is_none_or(serves).then_some(()).ok_or(Fault::WrongPurpose)
    }

    /// The channel binding `tls-server-end-point` of RFC 5929: the certificate's hash by the
    /// function of its own signature, or by SHA-256 if that is MD5 or SHA-1.
    pub(super) fn hash_for_scram(&self) -> Option<Vec<u8>> {
        use rfc5912::*;
        let is = |named: &[_], pss: AlgorithmIdentifier| {
            named.contains(&self.fields.signature.oid) || self.algorithm == &*pss
        };
        let weak = [MD_5_WITH_RSA_ENCRYPTION, SHA_1_WITH_RSA_ENCRYPTION];
        if is(&[SHA_256_WITH_RSA_ENCRYPTION, ECDSA_WITH_SHA_256], alg_id::RSA_PSS_SHA256)
            || weak.contains(&self.fields.signature.oid)
        {
            Some(Sha256::digest(self.der).to_vec())
        } else if is(&[SHA_384_WITH_RSA_ENCRYPTION, ECDSA_WITH_SHA_384], alg_id::RSA_PSS_SHA384) {
            Some(Sha384::digest(self.der).to_vec())
        } else if is(&[SHA_512_WITH_RSA_ENCRYPTION, ECDSA_WITH_SHA_512], alg_id::RSA_PSS_SHA512) {
            Some(Sha512::digest(self.der).to_vec())
        } else {
            None
        }
    }
}
