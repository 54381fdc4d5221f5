//! A payload that counts its drops.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// Names one payload, whose bytes repeat it. Every send has its own, even a retry.
pub type Token = u64;

/// Payloads made minus payloads dropped.
#[derive(Clone, Default)]
pub struct Alive(Arc<AtomicI64>);

impl Alive {
    pub fn count(&self) -> i64 {
        self.0.load(Relaxed)
    }

    pub fn payload(&self, token: Token, body_bytes: usize) -> Payload {
        self.0.fetch_add(1, Relaxed);
        Payload { bytes: token.to_le_bytes().repeat(body_bytes / 8), alive: self.clone() }
    }
}

pub struct Payload {
    bytes: Vec<u8>,
    alive: Alive,
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        self.alive.0.fetch_sub(1, Relaxed);
    }
}

pub fn token_of(body: &[u8]) -> Token {
    let (words, rest) = body.as_chunks();
    assert!(rest.is_empty() && words.iter().all(|word| *word == words[0]), "a bad body: {body:?}");
    Token::from_le_bytes(words[0])
}
