//! Posts each trade to a book once, although the book is outside the broker's transactions.
//!
//! The worker's facts skip every trade that is known to be booked. That leaves the attempts that
//! ended between the posting and the ack, and only the book can say how far they got.

use std::sync::Arc;
use std::time::Duration;

use laneq::{Backoff, Failure, Job, Queue, Worker};

use crate::book::{Book, Entry, PostError};
use crate::events::Event;
use crate::feed::{Desk, Trade};

pub fn worker(queue: Queue, desk: Desk, book: Book) -> Worker {
    let book = Arc::new(book);
    Worker::json(queue, async move |job, trade: Trade| post(&job, desk.entry(&trade), &book).await)
        .concurrency(16)
        .backoff(Backoff::new(Duration::from_millis(5), Duration::from_millis(100)))
}

async fn post(job: &Job, entry: Entry, book: &Book) -> Result<(), Failure> {
    let token = job.token().unwrap_or_default();
    if job.earlier_outcome_unknown() {
        Event::Takeover.report();
        // The earlier attempt may be only stalled, and post just after the search. So shut it out
        // first: its token is lower than this one.
        book.fence(entry.trade, token);
        if book.search(entry.trade)? {
            Event::FoundPosted.report();
            return Ok(());
        }
    }
    book.post(entry, token).await.map_err(|error| match error {
        PostError::Refused => Failure::new("the book refused the entry"),
        // A plain failure says that nothing was done, and the next attempt would not search.
        PostError::NoReply => Failure::new("the book did not reply").outcome_unknown(),
    })
}
