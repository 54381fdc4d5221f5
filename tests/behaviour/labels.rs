//! The user's own text on a queue.

use crate::harness::*;

async fn labels_are_kept_in_the_order_of_their_names(t: &Fixture) -> Outcome {
    let config = fifo().label("owner", "sales").label("é\0", "").label("owner", "billing");
    let queue = t.queue(config.clone().label("Gone", "soon")).await?;
    queue.reconfigure(queue.config().await?.without_label("Gone").without_label("absent")).await?;
    let kept = queue.config().await?;
    assert_eq!(Vec::from_iter(kept.labels()), [("owner", "billing"), ("é\0", "")]);
    assert_eq!((kept.get_label("owner"), kept.get_label("Owner")), (Some("billing"), None));
    assert_eq!(kept, config);
    Ok(())
}

async fn creating_again_sets_and_removes_only_the_labels_that_it_names(t: &Fixture) -> Outcome {
    let first = fifo().label("owner", "billing");
    t.queue(first.clone().label("region", "eu").label("tier", "2")).await?;
    let queue = t.queue(first.clone().without_label("owner").label("tier", "1")).await?;
    assert_eq!(Vec::from_iter(queue.config().await?.labels()), [("region", "eu"), ("tier", "1")]);
    assert_eq!(Vec::from_iter(first.labels()), [("owner", "billing")], "a clone has its own");
    queue.reconfigure(first.clone()).await?;
    assert_eq!(queue.config().await?, first, "`reconfigure` replaces them all");
    Ok(())
}

async fn a_change_of_labels_disturbs_no_key_and_no_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let delivery = queue.take("A1").await?;
    queue.reconfigure(fifo().label("owner", "billing")).await?;
    assert!(queue.send(message("A2").dedup_id("x")).await?.is_duplicate());
    delivery.ack().await?;
    Ok(())
}

async fn the_limits_on_labels_are_exact(t: &Fixture) -> Outcome {
    let many = |count| (0..count).fold(fifo(), |config, n: usize| config.label(n.to_string(), ""));
    let named = |bytes| fifo().label("n".repeat(bytes), "");
    let in_all = |bytes: usize| fifo().label("a", "v".repeat(bytes - 3)).label("b", "v");
    let queue = t.queue(fifo()).await?;
    for (largest, too_large, field) in [
        (many(limits::LABELS), many(limits::LABELS + 1), "number of labels"),
        (named(limits::LABEL_NAME_BYTES), named(limits::LABEL_NAME_BYTES + 1), "label name"),
        (named(1), named(0), "label name"),
        (in_all(limits::LABEL_BYTES), in_all(limits::LABEL_BYTES + 1), "bytes in the labels"),
    ] {
        queue.reconfigure(largest.clone()).await?;
        assert!(invalid(queue.reconfigure(too_large).await).contains(field));
        assert!(queue.config().await? == largest, "at the limit of the {field}");
    }
    Ok(())
}

cases! {
    labels_are_kept_in_the_order_of_their_names,
    creating_again_sets_and_removes_only_the_labels_that_it_names,
    a_change_of_labels_disturbs_no_key_and_no_lease,
    the_limits_on_labels_are_exact,
}
