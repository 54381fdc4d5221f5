//! Takes the writer's place for a store that is only being looked at. It drops every record.

use std::sync::Arc;

use super::catalog::Catalog;
use super::handoff::Patience;
use super::manifest::Manifest;
use super::readers::Readers;
use super::{Batch, Journal, Request};
use crate::error::Error;

pub(crate) struct ReadOnly {
    manifest: Manifest,
    catalog: Catalog,
    lock: Box<dyn Send>,
    journal: Arc<Journal>,
}

impl ReadOnly {
    pub(super) fn new(
        manifest: Manifest,
        catalog: Catalog,
        lock: Box<dyn Send>,
        journal: Arc<Journal>,
    ) -> Self {
        Self { manifest, catalog, lock, journal }
    }

    pub(crate) fn run(self) {
        let Self { manifest, catalog, lock, journal } = self;
        let mut readers = Readers::new(journal.folder.clone(), manifest.salt);
        let mut batch = Batch::default();
        while !batch.closes {
            if !journal.handoff.take(&mut batch, Patience::default()) {
                continue;
            }
            batch.records.clear();
            journal.handoff.finish();
            for request in batch.requests.drain(..) {
                // Whoever asked may have been cancelled.
                match request {
                    Request::Read(subjects, reply) => {
                        let read =
                            |one| catalog.locate(one).map(|at| readers.fetch(at)).transpose();
                        let _ = reply.send(subjects.into_iter().map(read).collect());
                    }
                    Request::Sync(reply) => _ = reply.send(manifest.clone()),
                }
            }
        }
        drop((readers, lock));
        journal.handoff.end(Error::BrokerClosed);
    }
}
