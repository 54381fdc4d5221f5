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
    assert!(reason.contains("expected u32 at line 1, column 16"), "{reason}");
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

async fn no_reason_quotes_the_body(t: &Fixture) -> Outcome {
    #[derive(Deserialize)]
    enum Side {
        Buy,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only its parsing is tested")]
    struct Order {
        side: Side,
        cents: Option<u8>,
        #[serde(default, deserialize_with = "refuse")]
        note: (),
    }
    fn refuse<'de, D: serde::Deserializer<'de>>(value: D) -> Result<(), D::Error> {
        Err(serde::de::Error::custom(String::deserialize(value)?))
    }
    let queue = t.queue(fifo(), "").await?;
    for (body, said) in [
        (r#"{"side": "777"}"#, "an unknown variant"),
        (r#"{"777": 1}"#, "an unknown field"),
        (r#"{"cents": 777}"#, "expected u8"),
        (r#"{"cents": "777, expected 777 at line 777"}"#, "expected u8"),
        (r#"{"note": "777"}"#, "a value that the type refuses"),
        (r#"{"cents": 77}"#, "missing field `side`"),
        (r#"{"side": "777"#, "EOF while parsing a string"),
    ] {
        queue.send(Message::new(body).group("A")).await?;
        finish(Worker::json(queue.clone(), async |_, _: Order| Ok(()))).await?;
        let reason = head(&queue, "A").await?.last_error.unwrap();
        assert!(reason.contains(said) && !reason.contains("77"), "{reason}");
        queue.purge().await?;
    }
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
    no_reason_quotes_the_body,
}
