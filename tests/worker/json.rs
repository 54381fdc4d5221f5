//! Typed messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::harness::*;

#[derive(Serialize, Deserialize)]
struct Debit {
    cents: u32,
}

async fn a_body_is_parsed_and_one_that_does_not_parse_fails_for_good(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let (queue, log) = (t.queue(fifo().dead_letter_queue("dead"), "").await?, t.log.clone());
    for body in [&br#"{"cents": "many"}"#[..], b"{", b"", b"\xff"] {
        queue.send(Message::new(body).group("A")).await?;
    }
    queue.send(Message::json(&Debit { cents: 20 })?.group("A")).await?;
    let worker = Worker::json(queue, async move |job: Job, debit: Debit| {
        log.note(format!("{}-{}", job.group(), debit.cents));
        Ok(())
    });
    assert_eq!(finish(worker).await?, "succeeded 1, failed_permanently 4");
    assert_eq!(t.log.take(), "A-20@0");
    let reason = dead.receive().await?.dead_letter().unwrap().reason.clone().unwrap();
    assert!(reason.contains(r#"string "many", expected u32"#), "{reason}");
    assert!(reason.contains("Debit"), "{reason}");
    Ok(())
}

async fn a_handler_can_borrow_from_the_body(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(fifo(), "B1").await?, t.log.clone());
    queue.send(Message::json("chair")?.group("A")).await?;
    let worker = Worker::new(queue, async move |job: Job| {
        log.note(job.json::<&str>()?);
        Ok(())
    });
    assert_eq!(finish(worker).await?, "succeeded 1, failed_permanently 1");
    assert_eq!(t.log.take(), "chair@0");
    Ok(())
}

async fn a_reason_that_quotes_the_body_is_short_and_on_one_line(t: &Fixture) -> Outcome {
    #[derive(Deserialize)]
    enum Side {
        Buy,
    }
    let queue = t.queue(fifo(), "").await?;
    queue.send(Message::json(&"Sell\n".repeat(1000))?.group("A")).await?;
    finish(Worker::json(queue.clone(), async |_, Side::Buy| Ok(()))).await?;
    let reason = head(&queue, "A").await?.last_error.unwrap();
    assert!(reason.contains(r"Sell\nSell") && reason.len() < 1000, "{reason}");
    Ok(())
}

#[test]
fn a_value_that_json_cannot_hold_is_refused() {
    let refused = Message::json(&BTreeMap::from([((1, 2), 3)]));
    assert!(matches!(refused, Err(Error::Invalid { field: "JSON body", .. })));
}

cases! {
    a_body_is_parsed_and_one_that_does_not_parse_fails_for_good,
    a_handler_can_borrow_from_the_body,
    a_reason_that_quotes_the_body_is_short_and_on_one_line,
}
