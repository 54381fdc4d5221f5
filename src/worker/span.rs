//! The span that a handler runs in.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::{Span, info_span};

use super::plan::Plan;
use super::{Job, SpanOf};

impl Plan {
    #[inline]
    pub(super) fn span(&self, jobs: &[Job]) -> Span {
        if let Some(span) = self.span_of.as_ref().and_then(|span_of| span_of_user(span_of, jobs)) {
            return span;
        }
        match jobs {
            [job] if !self.is_batched() => info_span!(
                target: "laneq",
                "job",
                queue = ?self.queue.name(),
                message_id = %job.id(),
                group = ?job.group(),
                receive_count = job.receive_count(),
            ),
            _ => {
                info_span!(target: "laneq", "batch", queue = ?self.queue.name(), size = jobs.len())
            }
        }
    }
}

/// The hook reads what a producer has sent, so its panic must not end the worker.
fn span_of_user(span_of: &SpanOf, jobs: &[Job]) -> Option<Span> {
    let span = catch_unwind(AssertUnwindSafe(|| span_of(jobs))).ok();
    if span.is_none() {
        tracing::warn!(target: "laneq", "the hook of `Worker::span` panicked, so it was ignored");
    }
    span
}
