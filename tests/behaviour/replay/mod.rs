//! A queue's history of acked messages, and its replay.

mod history;
mod into_a_queue;
mod live_traffic;
mod queries;

use crate::harness::*;

fn keeping(seconds: u64) -> QueueConfig {
    fifo().keep_history(secs(seconds))
}

/// Sends and acks each of `names` in turn.
async fn pass(queue: &Queue, names: &str) -> Outcome {
    for name in names.split(' ') {
        queue.put(name).await?;
        queue.take(name).await?.ack().await?;
    }
    Ok(())
}

/// Sends and acks `count` messages in ten groups, which fill several pages. Returns their bodies.
async fn pass_many(queue: &Queue, count: usize) -> Outcome<Vec<String>> {
    let name = |n: usize| format!("{}{n:0>3000}", char::from(b'A' + (n % 10) as u8));
    let names = Vec::from_iter((0..count).map(name));
    queue.send_batch(names.iter().map(|name| message(name))).await?.all_ok()?;
    queue.ack_batch(queue.take_runs().await?).await?.all_ok()?;
    Ok(names)
}

/// `assert_eq` would print every byte.
#[track_caller]
fn assert_bodies(messages: &[Replayed], expected: &[String]) {
    assert_eq!(messages.len(), expected.len());
    assert_eq!(messages.iter().zip(expected).position(|(one, body)| one.body() != body), None);
}
