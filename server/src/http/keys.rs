//! The access keys that a server accepts.

use std::fmt;

use crate::error::Error;

/// IDs, each with its secret.
#[derive(Clone, Default)]
pub(crate) struct AccessKeys(pub(crate) Vec<(String, String)>);

impl AccessKeys {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn secret(&self, id: &str) -> Option<&str> {
        self.0.iter().find(|key| key.0 == id).map(|(_, secret)| secret.as_str())
    }

    /// Refuses a key with which no client would get in.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let fits_a_credential = |c: char| c.is_ascii_graphic() && !matches!(c, '/' | ',');
        for (number, (id, secret)) in (1..).zip(&self.0) {
            let remedy = if id.is_empty() || !id.chars().all(fits_a_credential) {
                "use an ID of printable ASCII, with no space, / or ,"
            } else if secret.is_empty() || secret.trim() != secret {
                "give a secret, with no space or line ending around it"
            } else if self.secret(id) != Some(secret) {
                "give each secret an ID of its own"
            } else {
                continue;
            };
            // Not by its ID, in case the two were swapped.
            return Err(Error::setting("access-key", format!("number {number}"), remedy));
        }
        Ok(())
    }
}

impl fmt::Debug for AccessKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(id, _)| id)).finish()
    }
}
