//! Many callers, for a fixed time.

use std::time::{Duration, Instant};

use laneq::{BrokerBuilder, Queue};
use laneq_benches::subjects::roomy_config;
use laneq_benches::{Producer, Workload};
use tokio::task::JoinSet;

/// Long enough for the faster cases to fill segments.
pub const RUN: Duration = Duration::from_secs(3);

pub fn producer(number: usize) -> Producer {
    Producer::new(&Workload::STANDARD, number as u32)
}

/// Steps a second, when each of `tasks` tokio tasks repeats `step` on one new queue.
pub fn on_tasks<F: Future<Output = Producer> + Send + 'static>(
    builder: BrokerBuilder,
    tasks: usize,
    step: fn(&'static Queue, Producer) -> F,
) -> f64 {
    let directory = crate::scratch();
    tokio::runtime::Builder::new_multi_thread().build().unwrap().block_on(async {
        let broker = builder.open(&directory).await.unwrap();
        let queue = broker.create_queue("bench", roomy_config()).await.unwrap();
        let (queue, began) = (&*Box::leak(Box::new(queue)), Instant::now());
        let repeat = |mut producer| async move {
            let mut steps = 0_u64;
            while began.elapsed() < RUN {
                producer = step(queue, producer).await;
                steps += 1;
            }
            steps
        };
        let counts = JoinSet::from_iter((0..tasks).map(producer).map(repeat)).join_all().await;
        let rate = counts.iter().sum::<u64>() as f64 / began.elapsed().as_secs_f64();
        broker.close().await.unwrap();
        rate
    })
}

/// How often a second `step` runs, on this thread.
pub fn repeatedly(mut step: impl FnMut()) -> f64 {
    let (began, mut steps) = (Instant::now(), 0_u64);
    while began.elapsed() < RUN {
        step();
        steps += 1;
    }
    steps as f64 / began.elapsed().as_secs_f64()
}
