//! What tenants cost: send, receive and ack, one message at a time, behind a backlog.

use std::time::{Duration, Instant};

use laneq::blocking::wait;
use laneq::{Broker, Message, Queue, TenantConfig};
use laneq_benches::report::median_rates;
use laneq_benches::subjects::{message, ready, roomy_config};
use laneq_benches::{Groups, Producer, Workload};

const MESSAGES: u64 = 2 << 20;

#[derive(Clone, Copy)]
struct Case {
    groups: u32,
    tenants: u32,
    has_limits: bool,
    threads: u64,
}

const NONE: Case = Case { groups: 1000, tenants: 0, has_limits: false, threads: 1 };
const CASES: [Case; 7] = [
    NONE,
    Case { tenants: 1000, ..NONE },
    Case { tenants: 1000, has_limits: true, ..NONE },
    Case { threads: 2, ..NONE },
    Case { threads: 2, tenants: 1000, ..NONE },
    Case { groups: 100_000, tenants: 1000, ..NONE },
    Case { groups: 100_000, tenants: 100_000, ..NONE },
];

pub fn report() {
    let rates = median_rates("tenants", std::array::from_fn::<_, 7, _>(|case| case));
    println!("| Groups | Threads | Tenants | Millions a second | Against |\n|--:|--:|---|--:|--:|");
    for (number, Case { groups, tenants, has_limits, threads }) in CASES.into_iter().enumerate() {
        let (rate, limits) = (rates[number], if has_limits { ", with limits" } else { "" });
        let against = match number {
            1 | 2 => format!("{:.0}% of none", 100.0 * rate / rates[0]),
            4 => format!("{:.0}% of none", 100.0 * rate / rates[3]),
            6 => format!("{:.2}x the time of 1,000", rates[5] / rate),
            _ => String::new(),
        };
        println!("| {groups} | {threads} | {tenants}{limits} | {:.2} | {against} |", rate / 1e6);
    }
}

/// Makes the standard messages, and spreads their groups evenly over the tenants.
struct Source {
    producer: Producer,
    tenants: u32,
    tenant: [u8; 11],
}

impl Source {
    fn new(case: Case, number: u32) -> Self {
        let workload = Workload { groups: Groups::Uniform(case.groups), ..Workload::STANDARD };
        Self {
            producer: Producer::new(&workload, number),
            tenants: case.tenants,
            tenant: *b"tenant-....",
        }
    }

    #[inline]
    fn next(&mut self) -> Message {
        let input = self.producer.next_input();
        if self.tenants == 0 {
            return message(input);
        }
        // A group's name ends with its number, in letters from `a` to `p`, lowest first.
        let digits = input.group.bytes().rev().take(6).map(|letter| u32::from(letter - b'a'));
        let number = digits.fold(0, |number, digit| 16 * number + digit) % self.tenants;
        for (place, letter) in self.tenant[7..].iter_mut().enumerate() {
            *letter = b'@' + (number >> (5 * place)) as u8 % 32;
        }
        message(input).tenant(str::from_utf8(&self.tenant).unwrap())
    }
}

fn cycle(queue: &Queue, source: &mut Source, messages: u64) {
    for _ in 0..messages {
        ready(queue.send(source.next())).unwrap();
        ready(ready(queue.try_receive()).unwrap().unwrap().ack()).unwrap();
    }
}

pub fn measure(number: usize) -> f64 {
    let case = CASES[number];
    // Nobody reaches these limits, so the rate shows only what it costs to enforce them.
    let limits = TenantConfig::new().max_in_flight(8).rate(1_000_000, Duration::from_secs(1));
    let defaults = if case.has_limits { limits } else { TenantConfig::new() };
    let queue = super::new_queue(Broker::builder(), roomy_config().tenant_defaults(defaults));
    let mut source = Source::new(case, 0);
    (0..2 * case.groups).for_each(|_| _ = wait(queue.send(source.next())).unwrap());
    cycle(&queue, &mut source, MESSAGES / 4);
    let began = Instant::now();
    std::thread::scope(|scope| {
        for thread in 1..=case.threads as u32 {
            let queue = &queue;
            scope.spawn(move || {
                cycle(queue, &mut Source::new(case, thread), MESSAGES / case.threads)
            });
        }
    });
    MESSAGES as f64 / began.elapsed().as_secs_f64()
}
