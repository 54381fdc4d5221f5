//! The hashes by which a body is deduplicated.

use std::ops::Deref;

use sha2::{Digest, Sha256};

/// What turns a body into its deduplication ID. See [`QueueConfig::content_hash`].
///
/// [`QueueConfig::content_hash`]: crate::QueueConfig::content_hash
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ContentHash {
    /// BLAKE3.
    #[default]
    Blake3,
    /// SHA-256, as in Amazon SQS. A queue that an SQS client creates has this one.
    Sha256,
}

impl ContentHash {
    pub(crate) const ALL: [Self; 2] = [Self::Blake3, Self::Sha256];
    pub(crate) const HEX_DIGITS: usize = 64;

    /// The ID that stands for `body`: its hash, in lowercase hex.
    pub fn dedup_id(self, body: &[u8]) -> String {
        self.hex(body).to_owned()
    }

    #[inline]
    pub(crate) fn hex(self, body: &[u8]) -> impl Deref<Target = str> + use<> {
        // BLAKE3's type prints any 32 bytes without an allocation.
        let digest = match self {
            Self::Blake3 => blake3::hash(body),
            Self::Sha256 => blake3::Hash::from_bytes(Sha256::digest(body).into()),
        };
        digest.to_hex()
    }
}
