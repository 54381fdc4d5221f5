//! Criterion: send + receive + ack for every subject, varying the standard workload one way at a
//! time. An element is one send.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use laneq_benches::{Contender, Dedup, Groups, Runners, Timed, Workload, subjects};

const STANDARD: Workload = Workload::STANDARD;

fn workloads() -> Vec<(String, Workload)> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut all = vec![("standard".to_owned(), STANDARD)];
    let mut add = |name: String, workload| all.push((name, workload));
    for (name, groups) in [
        ("1", Groups::Uniform(1)),
        ("1M", Groups::Uniform(1_000_000)),
        ("zipf", Groups::Zipf(100_000)),
    ] {
        add(format!("groups={name}"), Workload { groups, ..STANDARD });
    }
    for batch in [10, 100] {
        add(format!("batch={batch}"), Workload { batch, ..STANDARD });
    }
    for (name, body_bytes) in [("100B", 100), ("4KiB", 4 << 10), ("256KiB", 256 << 10)] {
        if body_bytes != STANDARD.body_bytes {
            add(format!("body={name}"), Workload { body_bytes, ..STANDARD });
        }
        add(
            format!("content,body={name}"),
            Workload { body_bytes, dedup: Dedup::Content, ..STANDARD },
        );
    }
    for duplicate_percent in [10, 90] {
        add(format!("duplicates={duplicate_percent}%"), Workload { duplicate_percent, ..STANDARD });
    }
    for threads in (2..=cores).chain([4 * cores]) {
        add(
            format!("threads={threads}"),
            Workload { runners: Runners::Threads(threads), ..STANDARD },
        );
    }
    add("waiting=1000".to_owned(), Workload { waiting: 1000, ..STANDARD });
    add("long-names".to_owned(), Workload { name_padding: 64, ..STANDARD });
    for batch in [1, 100] {
        let runners = Runners::ProducerAndConsumer;
        add(format!("producer-to-consumer,batch={batch}"), Workload { runners, batch, ..STANDARD });
    }
    for pairs in [1, 8] {
        add(
            format!("tasks={pairs}+{pairs}"),
            Workload { runners: Runners::Tasks(pairs), ..STANDARD },
        );
    }
    // Filling takes longer than this window, so from then on keys expire as fast as they come.
    let window = Duration::from_millis(500);
    add("steady-window".to_owned(), Workload { window, keys: 6_000_000, ..STANDARD });
    all
}

/// Starts afresh whenever the window has doubled, so that a fast subject does not meet a larger one.
struct Renewing {
    contender: Contender,
    workload: Workload,
    rig: Option<Box<dyn Timed>>,
    sends_left: u64,
}

impl Renewing {
    /// The rig, and how many sends it has left. A used one is dropped before the next is filled.
    fn rig(&mut self) -> (&mut dyn Timed, u64) {
        if self.sends_left == 0 {
            self.rig = None;
            self.sends_left =
                self.workload.keys * 100 / u64::from(100 - self.workload.duplicate_percent);
        }
        let rig = self.rig.get_or_insert_with(|| (self.contender.prepare)(&self.workload));
        (rig.as_mut(), self.sends_left)
    }

    fn time(&mut self, mut sends: u64) -> Duration {
        let mut elapsed = Duration::ZERO;
        while sends > 0 {
            let (rig, sends_left) = self.rig();
            let part = sends.min(sends_left);
            elapsed += rig.time(part);
            (sends, self.sends_left) = (sends - part, self.sends_left - part);
        }
        elapsed
    }
}

fn matrix(criterion: &mut Criterion) {
    for (name, workload) in workloads() {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(1)).sampling_mode(SamplingMode::Flat);
        for contender in
            subjects::ALL.into_iter().filter(|contender| (contender.supports)(&workload))
        {
            let mut renewing = Renewing { contender, workload, rig: None, sends_left: 0 };
            group.bench_function(contender.name, |bencher| {
                // Criterion sizes its samples by the wall time of `iter_custom`. If that included
                // the first filling of the window, each sample would be one cold send.
                renewing.rig();
                bencher.iter_custom(|sends| renewing.time(sends));
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = matrix
}
criterion_main!(benches);
