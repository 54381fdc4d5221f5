//! Handles and futures can move between threads. The compiler checks these, so nothing runs.

use std::time::Duration;

use laneq::*;

const fn shareable<T: Send + Sync + 'static>() {}
const fn handle<T: Clone + std::fmt::Debug + Send + Sync + 'static>() {}
const fn error<T: std::error::Error + Send + Sync + 'static>() {}
const fn stream<T: futures_lite::Stream<Item = Result<Delivery>> + Unpin + Send + 'static>() {}

/// Neither `Clone` nor `Debug`.
struct Opaque;

const _: () = {
    handle::<Broker>();
    handle::<Queue>();
    handle::<Lanes<Opaque>>();
    handle::<blocking::Broker>();
    handle::<blocking::Queue>();
    handle::<ManualClock>();
    handle::<Message>();
    handle::<Receipt>();
    handle::<FactStore>();
    handle::<Claim>();
    handle::<Transaction>();
    handle::<Replayed>();
    shareable::<Replay>();
    shareable::<Delivery>();
    shareable::<blocking::Delivery>();
    shareable::<Leased<Opaque>>();
    shareable::<Peeked>();
    stream::<Deliveries>();
    error::<Error>();
    error::<SendError<Opaque>>();
};

macro_rules! sendable {
    ($($future:expr,)*) => {{
        fn check(_: impl Future + Send) {}
        $(check($future);)*
    }};
}

const _: fn(&Broker, &Queue, &Delivery, &Lanes<Opaque>) = |broker, queue, delivery, lanes| {
    sendable! {
        broker.create_queue("jobs", QueueConfig::fifo()),
        broker.list_queues(),
        broker.close(),
        queue.send(Message::new("")),
        queue.send_wait(Message::new("")),
        queue.send_batch([Message::new("")]),
        queue.receive(),
        queue.try_receive(),
        queue.receive_timeout(Duration::ZERO),
        queue.receive_batch(10),
        queue.stream().next(),
        queue.ack(delivery.receipt()),
        queue.ack_batch([delivery]),
        queue.nack_batch([delivery], Nack::new()),
        queue.peek(PeekQuery::new()),
        queue.redrive(Redrive::all()),
        queue.drained(),
        delivery.ack(),
        delivery.nack(),
        delivery.extend(Duration::ZERO),
        lanes.receive_async(),
        lanes.send_wait_async("A", None, Opaque),
    }
};

const _: fn(&Queue, &FactStore, &Claim, &Transaction) = |queue, facts, claim, transaction| {
    sendable! {
        facts.claim("k", Duration::ZERO),
        facts.find_claim("k", 1),
        facts.get("k"),
        claim.extend(Duration::ZERO),
        claim.complete(""),
        claim.release(),
        transaction.commit(),
        queue.replay(ReplayQuery::new()),
        queue.replay_into(ReplayQuery::new(), queue),
    }
};
