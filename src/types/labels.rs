//! The user's own text on a queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::limits::{self, check_name, check_range};

/// A queue's labels. The map is shared, so that a config stays cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Labels(Arc<BTreeMap<Box<str>, Box<str>>>);

impl Labels {
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        Arc::make_mut(&mut self.0).insert(name.into(), value.into());
    }

    pub(crate) fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.0).remove(name);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| &**value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("number of labels", self.0.len() as u64, 0, limits::LABELS as u64)?;
        for name in self.0.keys() {
            check_name("label name", name, limits::LABEL_NAME_BYTES)?;
        }
        let bytes: usize = self.iter().map(|(name, value)| name.len() + value.len()).sum();
        check_range("bytes in the labels", bytes as u64, 0, limits::LABEL_BYTES as u64)
    }
}
