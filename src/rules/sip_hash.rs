//! SipHash-1-3 with a 128-bit result, by Aumasson and Bernstein.
//!
//! Every deduplicated send computes one. Hashing a whole slice at once takes a quarter fewer
//! instructions than the streaming hasher of `siphasher`, which a test compares this with.

struct State([u64; 4]);

impl State {
    #[inline(always)]
    fn round(&mut self) {
        let [a, b, c, d] = &mut self.0;
        (*a, *c) = (a.wrapping_add(*b), c.wrapping_add(*d));
        (*b, *d) = (b.rotate_left(13) ^ *a, d.rotate_left(16) ^ *c);
        (*a, *c) = (a.rotate_left(32).wrapping_add(*d), c.wrapping_add(*b));
        (*b, *d) = (b.rotate_left(17) ^ *c, d.rotate_left(21) ^ *a);
        *c = c.rotate_left(32);
    }

    #[inline(always)]
    fn absorb(&mut self, word: u64) {
        self.0[3] ^= word;
        self.round();
        self.0[0] ^= word;
    }

    #[inline(always)]
    fn squeeze(&mut self) -> u64 {
        (0..3).for_each(|_| self.round());
        self.0.iter().fold(0, |sum, word| sum ^ word)
    }
}

/// Returns the low word and the high word.
pub(super) fn sip_hash(key: (u64, u64), bytes: &[u8]) -> (u64, u64) {
    let constant = u64::from_be_bytes;
    let mut state = State([
        key.0 ^ constant(*b"somepseu"),
        key.1 ^ constant(*b"dorandom") ^ 0xee,
        key.0 ^ constant(*b"lygenera"),
        key.1 ^ constant(*b"tedbytes"),
    ]);
    let (words, rest) = bytes.as_chunks::<8>();
    words.iter().for_each(|&word| state.absorb(u64::from_le_bytes(word)));
    let rest = match bytes.last_chunk::<8>() {
        // The shift is in two steps because it can be by all 64 bits.
        Some(&last) => u64::from_le_bytes(last) >> 1 >> (63 - 8 * rest.len()),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    state.absorb(rest | (bytes.len() as u64) << 56);
    state.0[2] ^= 0xee;
    let low = state.squeeze();
    state.0[1] ^= 0xdd;
    (low, state.squeeze())
}

#[cfg(all(test, not(loom)))]
mod tests {
    #[test]
    fn it_agrees_with_siphasher_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 0..=300 {
            let (key, bytes) =
                ((rng.u64(..), rng.u64(..)), Vec::from_iter((0..length).map(|_| rng.u8(..))));
            let expected = siphasher::sip128::SipHasher13::new_with_keys(key.0, key.1).hash(&bytes);
            assert_eq!(super::sip_hash(key, &bytes), (expected.h1, expected.h2), "{length} bytes");
        }
    }
}
