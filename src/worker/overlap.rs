//! Overlaps the calls of a batch that the store takes one by one, so that they share its syncs and
//! round trips.

use std::future::poll_fn;
use std::task::Poll;

/// The most calls that are in progress at once. Each wake-up polls all of them.
pub(super) const OVERLAP_MAX: usize = 128;

/// Returns the outputs of `calls`, in their order.
pub(super) async fn overlapped<F: Future>(calls: Vec<F>) -> Vec<F::Output> {
    let mut outputs = Vec::from_iter(calls.iter().map(|_| None));
    let mut calls = calls.into_iter();
    for outputs in outputs.chunks_mut(OVERLAP_MAX) {
        let mut pending = Vec::from_iter(outputs.iter_mut().zip(calls.by_ref().map(Box::pin)));
        poll_fn(|cx| {
            pending.retain_mut(|(output, call)| {
                if let Poll::Ready(ready) = call.as_mut().poll(cx) {
                    **output = Some(ready);
                }
                output.is_none()
            });
            if pending.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
    outputs.into_iter().flatten().collect()
}
