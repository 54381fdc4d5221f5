//! The randomness that a queue is made from.

use crate::error::{Error, Result};

/// The seed comes from the operating system, unless a test has fixed a seed. `number` counts the
/// queues made.
pub(crate) fn queue_seed(fixed: Option<u64>, number: u64) -> Result<[u8; 32]> {
    if let Some(seed) = fixed {
        return Ok(blake3::hash([seed.to_le_bytes(), number.to_le_bytes()].as_flattened()).into());
    }
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|cause| Error::refused_by_system("get random bytes", cause))?;
    Ok(seed)
}
