//! The access keys that a server accepts.

use std::fmt;

use crate::error::Error;

/// Pairs of an access key ID and its secret.
#[derive(Clone, Default)]
pub(crate) struct AccessKeys(pub(crate) Vec<(String, String)>);

impl AccessKeys {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out the keys with an empty secret, which must let nobody in.
    pub(crate) fn usable(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(|(_, secret)| !secret.is_empty())
    }

    pub(super) fn secrets(&self, id: &str) -> impl Iterator<Item = &str> {
        self.usable().filter(move |key| key.0 == id).map(|(_, secret)| secret.as_str())
    }

    /// Refuses a key with which no client would get in.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (number, (id, secret)) in (1..).zip(&self.0) {
            let remedy = if let Err(remedy) = check_id(id) {
                remedy
            } else if secret.is_empty() || secret.trim() != secret {
                "give a secret, with no space or line ending around it"
            } else if self.secrets(id).next() != Some(secret) {
                "give each secret an ID of its own"
            } else {
                continue;
            };
            // The error gives the key's number and not its ID, in case the ID and the secret were
            // swapped.
            return Err(Error::setting("access-key", format!("number {number}"), remedy));
        }
        Ok(())
    }
}

/// Refuses an ID that a signature's credential cannot hold, and gives the remedy.
pub(super) fn check_id(id: &str) -> Result<(), &'static str> {
    let fits = |c: char| c.is_ascii_graphic() && !matches!(c, '/' | ',');
    if id.is_empty() || !id.chars().all(fits) {
        return Err("use an ID of printable ASCII, with no space, / or ,");
    }
    Ok(())
}

impl fmt::Debug for AccessKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(id, _)| id)).finish()
    }
}
