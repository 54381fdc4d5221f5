//! The window gives the same answers wherever a crash falls.

use self::Event::*;
use crate::harness::*;

#[derive(Clone, Debug)]
enum Event {
    /// A send with this ID is accepted.
    New(&'static str),
    /// A send with this ID is a duplicate of the last that was accepted.
    Known(&'static str),
    Wait(u64),
    Window(u64),
    Scope(DedupScope),
    AckAll,
    Purge,
    PurgeAndForget,
}

/// Plays `events` with no crash, with one after each event in turn, and with one after every event.
async fn play(t: &Fixture, events: &[Event]) -> Outcome {
    let each = (0..events.len()).map(|index| index..index + 1);
    for crashes in each.chain([0..0, 0..events.len()]) {
        let queue = t.queue(fifo().dedup_window(secs(10))).await?;
        let mut accepted = std::collections::HashMap::new();
        for (index, event) in events.iter().enumerate() {
            let place = format!("at event {index}, {event:?}, with crashes after {crashes:?}");
            match *event {
                New(id) | Known(id) => {
                    let sent = queue.send(message("A1").dedup_id(id)).await?;
                    assert_eq!(sent.is_duplicate(), matches!(event, Known(_)), "{place}");
                    let last = accepted.insert(id, (sent.id(), sent.sequence()));
                    assert_eq!(last == Some(accepted[id]), sent.is_duplicate(), "{place}");
                }
                Wait(seconds) => t.advance(secs(seconds)).await,
                Window(seconds) => {
                    queue.reconfigure(queue.config().await?.dedup_window(secs(seconds))).await?;
                }
                Scope(scope) => queue.reconfigure(queue.config().await?.dedup_scope(scope)).await?,
                AckAll => drop(queue.consume().await?),
                Purge => drop(queue.purge().await?),
                PurgeAndForget => drop(queue.purge_and_forget().await?),
            }
            if crashes.contains(&index) {
                t.cut_power();
            }
            if matches!(event, AckAll | Purge | PurgeAndForget) {
                assert_eq!(queue.contents().await?, "", "{place}");
            }
        }
        t.broker().delete_queue("jobs").await?;
    }
    Ok(())
}

async fn a_key_outlives_its_ack_and_expires_on_time(t: &Fixture) -> Outcome {
    play(t, &[New("x"), AckAll, Wait(9), Known("x"), Wait(1), New("x"), Wait(9), Known("x")]).await
}

async fn a_purge_keeps_the_keys(t: &Fixture) -> Outcome {
    play(t, &[New("x"), Purge, Known("x")]).await
}

async fn a_purge_that_forgets_spares_only_later_keys(t: &Fixture) -> Outcome {
    play(t, &[New("x"), New("y"), PurgeAndForget, New("x"), Known("x"), New("y")]).await
}

async fn widening_keeps_live_keys_and_revives_none(t: &Fixture) -> Outcome {
    let before = [New("old"), Wait(5), New("live"), Wait(5), Window(100)];
    let after = [New("old"), Wait(94), Known("live"), Wait(1), New("live")];
    play(t, &[&before[..], &after].concat()).await
}

async fn narrowing_ends_keys_for_good(t: &Fixture) -> Outcome {
    let before = [New("old"), Wait(4), New("live"), Window(3), Known("live")];
    let after = [Window(10), New("old"), Wait(9), Known("live")];
    play(t, &[&before[..], &after].concat()).await
}

async fn turning_the_window_off_and_on_forgets_every_key(t: &Fixture) -> Outcome {
    play(t, &[New("x"), Window(0), New("y"), Window(10), New("x"), New("y"), Known("x")]).await
}

async fn a_change_of_scope_and_back_keeps_every_key(t: &Fixture) -> Outcome {
    let there = [New("x"), Wait(5), Scope(DedupScope::Group), Known("x"), New("y"), Wait(4)];
    let back = [Known("x"), Scope(DedupScope::Queue), Wait(1), New("x"), Wait(4), Known("y")];
    play(t, &[&there[..], &back, &[Wait(1), New("y")]].concat()).await
}

async fn widening_also_keeps_the_keys_of_a_former_scope(t: &Fixture) -> Outcome {
    let changes = [New("x"), Scope(DedupScope::Group), Wait(9), Window(100)];
    play(t, &[&changes[..], &[Wait(90), Known("x"), Wait(1), New("x")]].concat()).await
}

async fn a_content_key_survives(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1").await?;
    t.cut_power();
    queue.put("A1 A2").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

cases! {
    needs a durable store:
    a_key_outlives_its_ack_and_expires_on_time,
    a_purge_keeps_the_keys,
    a_purge_that_forgets_spares_only_later_keys,
    widening_keeps_live_keys_and_revives_none,
    narrowing_ends_keys_for_good,
    turning_the_window_off_and_on_forgets_every_key,
    a_change_of_scope_and_back_keeps_every_key,
    widening_also_keeps_the_keys_of_a_former_scope,
    a_content_key_survives,
}
