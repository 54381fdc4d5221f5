//! Takes the writer's place in a read-only store. It answers reads, and drops every new record.

use std::sync::Arc;

use super::group_commit::Timeouts;
use super::index::Index;
use super::manifest::Manifest;
use super::readers::Readers;
use super::{Batch, Journal, Request};
use crate::error::Error;

pub(crate) struct ReadOnly {
    manifest: Manifest,
    index: Index,
    lock: Box<dyn Send>,
    journal: Arc<Journal>,
}

impl ReadOnly {
    pub(super) fn new(
        manifest: Manifest,
        index: Index,
        lock: Box<dyn Send>,
        journal: Arc<Journal>,
    ) -> Self {
        Self { manifest, index, lock, journal }
    }

    pub(crate) fn run(self) {
        let Self { manifest, index, lock, journal } = self;
        let mut readers = Readers::new(journal.dir.clone(), manifest.salt);
        let mut batch = Batch::default();
        while !batch.closes {
            if !journal.group_commit.take(&mut batch, Timeouts::default()) {
                continue;
            }
            batch.records.clear();
            journal.group_commit.finish();
            for request in batch.requests.drain(..) {
                // A reply fails only if its caller was cancelled.
                match request {
                    Request::Read(record_keys, reply) => {
                        let read = |one| index.locate(one).map(|at| readers.fetch(at)).transpose();
                        let _ = reply.send(record_keys.into_iter().map(read).collect());
                    }
                    Request::Sync(reply) => _ = reply.send(manifest.clone()),
                }
            }
        }
        drop((readers, lock));
        journal.group_commit.end(Error::BrokerClosed);
    }
}
