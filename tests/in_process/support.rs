//! What several topics share.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use laneq::{Broker, Lanes, LanesBuilder, ManualClock, Message, QueueConfig, blocking};

/// Real time, which only a test that is about to fail ever uses up.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The message with the body `name`, in the group named by its first letter.
pub fn message(name: &'static str) -> Message {
    Message::new(name).group(&name[..1])
}

/// A broker on a manual clock, and its queue `jobs`.
pub fn manual_queue(config: QueueConfig) -> (ManualClock, blocking::Broker, blocking::Queue) {
    let clock = ManualClock::new();
    let broker = blocking::Broker::from(Broker::builder().clock(&clock).memory());
    let queue = broker.create_queue("jobs", config).unwrap();
    (clock, broker, queue)
}

pub fn manual_lanes<T: Send + Sync>(builder: LanesBuilder<T>) -> (ManualClock, Lanes<T>) {
    let clock = ManualClock::new();
    let lanes = builder.clock(&clock).build().unwrap();
    (clock, lanes)
}

/// Counts how many of its tokens have been dropped.
#[derive(Debug, Default)]
pub struct Drops(Arc<AtomicUsize>);

/// A value that cannot be cloned. It can also be the body of a message.
#[derive(Debug)]
pub struct Token(Arc<AtomicUsize>);

impl Drops {
    pub fn token(&self) -> Token {
        Token(self.0.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl AsRef<[u8]> for Token {
    fn as_ref(&self) -> &[u8] {
        b"token"
    }
}

/// A waker that remembers that it was woken.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Polls a future that must wait, and returns it with its waker.
pub fn park<F: Future, W: Wake + Send + Sync + 'static>(
    future: F,
    waker: W,
) -> (Pin<Box<F>>, Arc<W>) {
    let (mut future, waker) = (Box::pin(future), Arc::new(waker));
    let poll = future.as_mut().poll(&mut Context::from_waker(&Waker::from(waker.clone())));
    assert!(poll.is_pending(), "the future did not wait");
    (future, waker)
}
