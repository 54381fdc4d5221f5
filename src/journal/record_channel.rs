//! Passes records from the thread that reads and checks them to one that applies them. In a large
//! store, the two take about as long as each other.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::record::{Header, Location};

const BATCH_BYTES: usize = 256 << 10;
const BATCH_RECORDS: usize = 2048;

#[derive(Default)]
struct RecordBatch {
    /// Each record has the length of its part of `values`.
    records: Vec<(Header, Location, usize)>,
    values: Vec<u8>,
}

pub(super) struct RecordSender(RecordBatch, SyncSender<RecordBatch>);
pub(super) struct RecordReceiver(Receiver<RecordBatch>);

pub(super) fn record_channel() -> (RecordSender, RecordReceiver) {
    let (sender, receiver) = sync_channel(8);
    (RecordSender(RecordBatch::default(), sender), RecordReceiver(receiver))
}

impl RecordSender {
    pub(super) fn push(&mut self, header: &Header, location: Location, value: &[u8]) {
        let RecordBatch { records, values } = &mut self.0;
        records.push((*header, location, value.len()));
        values.extend_from_slice(value);
        if values.len() >= BATCH_BYTES || records.len() >= BATCH_RECORDS {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        // The send fails only if the receiving thread panicked, which joining it reports.
        _ = self.1.send(std::mem::take(&mut self.0));
    }
}

impl RecordReceiver {
    /// Visits every record, and returns when the sender has been dropped.
    pub(super) fn for_each(self, mut visit: impl FnMut(&Header, Location, &[u8])) {
        for RecordBatch { records, values } in self.0 {
            let mut rest = &values[..];
            for (header, location, length) in records {
                let (value, later) = rest.split_at(length);
                visit(&header, location, value);
                rest = later;
            }
        }
    }
}
