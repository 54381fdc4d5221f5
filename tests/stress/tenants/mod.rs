//! Tenants with limits, and messages that are scheduled, expire, supersede or are cancelled.
//!
//! Such messages leave without an ack, which the other rounds' checker takes for a loss, so this
//! round has its own. Nobody polls and no lease ends, so a lost wake-up stops it.

mod check;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use laneq::blocking::wait;
use laneq::{Error, Message, MessageQuery, Queue, QueueConfig, ReceiveOptions, TenantConfig};

use self::check::{Event, Kind, PERIOD, RATE, TENANTS};
use crate::history::Stamper;
use crate::payload::token_of;
use crate::plan::pick;
use crate::store::Store;
use crate::watchdog::{Crew, PATIENCE};

const THREADS: u64 = 4;
const GROUPS_OF_A_PRODUCER: u64 = 6;

struct Round {
    queue: Queue,
    stamper: Stamper,
    acks: AtomicU64,
}

pub fn run(store: Store, seed: u64, messages: u64) {
    let broker = store.open().unwrap();
    let defaults = TenantConfig::new().max_backlog_bytes(20_000);
    let config = QueueConfig::fifo().visibility_timeout(None).tenant_defaults(defaults.clone());
    let queue = wait(broker.create_queue("a", config)).unwrap();
    for (name, max_in_flight) in TENANTS {
        let config = defaults.clone().weight(max_in_flight).max_in_flight(max_in_flight);
        wait(queue.set_tenant(name, config.rate(RATE, PERIOD))).unwrap();
    }
    let round = Arc::new(Round { queue, stamper: Stamper::new(), acks: AtomicU64::new(0) });
    let outcome = drive(&round, seed, messages).and_then(|events| {
        let stats = wait(round.queue.stats()).unwrap();
        println!("tenants: {:?}", stats.totals);
        check::events(&events, &stats)
    });
    outcome.unwrap_or_else(|violation| panic!("{violation}\n\nwith LANEQ_STRESS_SEED={seed}"));
    wait(broker.close()).unwrap();
    let left = store.reopen().unwrap();
    assert!(left.iter().all(|left| *left == [(0, 0)]), "the store reopens with {left:?}");
}

fn drive(round: &Arc<Round>, seed: u64, messages: u64) -> Result<Vec<Event>, String> {
    let (mut crew, mut rng) = (Crew::new(), Rng::with_seed(seed));
    let mut share = || (round.clone(), rng.fork());
    for number in 0..THREADS {
        let (round, rng) = share();
        crew.spawn(format!("consumer {number}"), move || consume(&round, rng));
        let (round, rng) = share();
        crew.spawn(format!("producer {number}"), move || {
            produce(&round, number, messages / THREADS, rng)
        });
    }
    let progress = || round.acks.load(Relaxed);
    crew.finish("producer", PATIENCE, progress)?;
    let (closing, _) = share();
    crew.spawn("closer".into(), move || wait(closing.queue.close()).map(|()| Vec::new()).unwrap());
    crew.finish("", PATIENCE, progress)?;
    Ok(crew.results.into_iter().flatten().collect())
}

/// Each group has one producer, so its tokens rise in the order of their sends.
fn produce(Round { queue, .. }: &Round, number: u64, quota: u64, mut rng: Rng) -> Vec<Event> {
    let (mut events, mut sent) = (Vec::new(), Vec::new());
    for token in (number << 40..).take(quota as usize) {
        let group = number * GROUPS_OF_A_PRODUCER + rng.u64(..GROUPS_OF_A_PRODUCER);
        // Now and then a group passes to another tenant.
        let (tenant, _) = TENANTS[(group + token / 16) as usize % TENANTS.len()];
        let message = Message::new(token.to_le_bytes().to_vec()).group(group.to_string());
        let message = if tenant.is_empty() { message } else { message.tenant(tenant) };
        let soon = Duration::from_micros(rng.u64(1..3000));
        let kind = pick(
            &mut rng,
            [Kind::Plain, Kind::Scheduled, Kind::Expiring, Kind::Superseding, Kind::Superseding],
        );
        let message = match kind {
            Kind::Plain => message,
            Kind::Scheduled => {
                message.enqueue_at(SystemTime::now() + soon - Duration::from_millis(1))
            }
            Kind::Expiring => message.expires_after(soon),
            Kind::Superseding => message.supersede(),
        };
        sent.push((token, group, wait(queue.send_wait(message)).unwrap().id()));
        events.push(Event::Sent { token, group, kind });
        if rng.u8(..6) == 0 {
            let (token, group, id) = sent[rng.usize(sent.len().saturating_sub(24)..sent.len())];
            let query = MessageQuery::id(id);
            match wait(queue.cancel(if rng.bool() {
                query.group(group.to_string())
            } else {
                query
            })) {
                Ok(true) => events.push(Event::Cancelled(token)),
                Ok(false) | Err(Error::InFlight { .. }) => {}
                Err(error) => panic!("a cancel failed: {error}"),
            }
        }
    }
    events
}

fn consume(Round { queue, stamper, acks }: &Round, mut rng: Rng) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        let options =
            if rng.bool() { ReceiveOptions::new().leading_run() } else { ReceiveOptions::new() };
        let (call, batch) =
            stamper.call(|| wait(queue.receive_batch_with(rng.usize(1..6), options)));
        let batch = match batch {
            Err(Error::Drained) => return events,
            batch => batch.unwrap(),
        };
        if rng.u8(..4) == 0 {
            std::thread::yield_now();
        }
        // A run is nacked whole, so that no message is acked ahead of an earlier one.
        let is_acked = rng.u8(..10) > 0;
        for delivery in batch {
            let settled = stamper.now().stamp;
            if is_acked { wait(delivery.ack()) } else { wait(delivery.nack()) }.unwrap();
            acks.fetch_add(is_acked.into(), Relaxed);
            let (token, tenant) =
                (token_of(delivery.body()), delivery.tenant().unwrap_or_default().to_owned());
            events.push(Event::Delivered { token, tenant, call, settled, is_acked });
        }
    }
}
