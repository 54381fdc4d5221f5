//! Bad input gets an error that names the field, the value and the limit, and changes nothing.

use crate::harness::*;

fn too_long(field: &str) -> String {
    format!("invalid {field}: 18446744073709551615.999999999s; use at most 3650 days")
}

async fn names_that_are_empty_or_too_long(t: &Fixture) -> Outcome {
    let (queue, broker) = (t.queue(fifo()).await?, t.broker());
    let (long, cut) = ("x".repeat(1025), format!("{:?}... (1025 bytes)", "x".repeat(48)));
    for (name, shown) in [("", r#""" (0 bytes)"#), (&long, &cut)] {
        let expected = |field, max| format!("invalid {field}: {shown}; use 1 to {max} bytes");
        assert_eq!(invalid(broker.create_queue(name, fifo()).await), expected("queue name", 256));
        assert_eq!(invalid(broker.queue(name).await), expected("queue name", 256));
        let send = async |message| invalid(queue.send(message).await);
        assert_eq!(send(message("A1").group(name)).await, expected("group", 1024));
        assert_eq!(send(message("A1").dedup_id(name)).await, expected("dedup_id", 1024));
        assert_eq!(send(message("A1").attribute(name, 1)).await, expected("attribute name", 1024));
        assert_eq!(invalid(queue.group(name).await), expected("group", 1024));
        assert_eq!(invalid(queue.pause_group(name).await), expected("group", 1024));
        assert_eq!(
            invalid(queue.redrive(Redrive::all().group(name)).await),
            expected("group", 1024)
        );
    }
    assert_eq!(queue.stats().await?, Stats::default());
    Ok(())
}

async fn a_queue_name_is_measured_in_bytes(t: &Fixture) -> Outcome {
    t.broker().create_queue("é".repeat(128), fifo()).await?;
    let error = invalid(t.broker().create_queue("x".to_owned() + &"é".repeat(128), fifo()).await);
    assert!(error.contains("(257 bytes)"), "{error}");
    Ok(())
}

async fn control_characters_are_escaped_in_errors(t: &Fixture) -> Outcome {
    let error = t.broker().queue("a\n\x1b[2J").await.unwrap_err().to_string();
    assert!(error.contains(r#""a\n\u{1b}[2J""#), "{error}");
    Ok(())
}

async fn a_fifo_message_without_a_group(t: &Fixture) -> Outcome {
    let error = invalid(t.queue(fifo()).await?.send(Message::new("A1")).await);
    assert!(error.starts_with("invalid group: not set;") && error.contains("Message::group"));
    Ok(())
}

async fn a_body_over_the_queues_limit(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let large = Message::new(vec![0; (1 << 20) + 1]).group("A");
    assert_eq!(
        invalid(queue.send(large.clone()).await),
        "invalid body: 1048577 bytes; use at most 1048576 bytes, or raise `max_body_bytes`"
    );
    queue.reconfigure(fifo().max_body_bytes(2 << 20)).await?;
    queue.send(large).await?;
    Ok(())
}

async fn too_many_or_too_large_attributes(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let most = (0..256).fold(message("A1"), |message, n| message.attribute(n.to_string(), n));
    queue.send(most.clone()).await?;
    let error = invalid(queue.send(most.attribute("one more", 1)).await);
    assert_eq!(error, "invalid number of attributes: 257; use 0 to 256");
    let error = invalid(queue.send(message("A1").attribute("a", vec![0; 2 << 20])).await);
    assert_eq!(error, "invalid attributes: 2097153 bytes; use at most 2097152 bytes in all");
    Ok(())
}

async fn absurd_durations_in_calls(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    let delivery = queue.take("A1").await?;
    let options = ReceiveOptions::new().visibility_timeout(Duration::MAX);
    assert_eq!(invalid(queue.send(message("A2").delay(Duration::MAX)).await), too_long("delay"));
    let error = invalid(queue.receive_timeout(limits::DURATION + millis(1)).await);
    assert_eq!(error, "invalid wait: 315360000.001s; use at most 3650 days");
    assert_eq!(invalid(queue.receive_with(options).await), too_long("visibility_timeout"));
    assert_eq!(invalid(delivery.nack_after(Duration::MAX).await), too_long("nack delay"));
    assert_eq!(invalid(delivery.extend(Duration::MAX).await), too_long("lease extension"));
    let mut stream = queue.stream().visibility_timeout(Duration::MAX);
    assert_eq!(invalid(stream.next().await.unwrap()), too_long("visibility_timeout"));
    assert_eq!(queue.counts().await?, (1, 1, 0));
    Ok(())
}

async fn settings_out_of_bounds(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    t.broker().create_queue("unordered", standard()).await?;
    for (config, expected) in [
        (fifo().visibility_timeout(Duration::MAX), &*too_long("visibility_timeout")),
        (fifo().delay(Duration::MAX), &too_long("delay")),
        (fifo().dedup_window(Duration::MAX), &too_long("dedup_window")),
        (fifo().retention(Duration::MAX), &too_long("retention")),
        (fifo().retention(secs(0)), "retention: 0s; use 1ms or more"),
        (fifo().max_body_bytes(0), "max_body_bytes: 0; use 1 to 1073741824"),
        (fifo().max_body_bytes(1 << 31), "max_body_bytes: 2147483648; use 1 to 1073741824"),
        (fifo().max_backlog_bytes(0), "max_backlog_bytes: 0; use 1 or more"),
        (fifo().max_group_bytes(0), "max_group_bytes: 0; use 1 or more"),
        (fifo().max_window_bytes(39), "max_window_bytes: 39; use 40 or more"),
        (fifo().hold_after(0), "attempts of the poison policy: 0; use 1 or more"),
        (fifo().poison_policy(PoisonPolicy::DeadLetterAfter(1)), "dead_letter_queue: not set"),
        (fifo().dead_letter_queue("missing"), r#""missing"; there is no such queue"#),
        (fifo().dead_letter_queue("unordered"), r#""unordered"; it is a standard queue"#),
    ] {
        let error = invalid(queue.reconfigure(config.clone()).await);
        assert!(error.contains(expected), "{error}");
        assert_eq!(invalid(t.broker().create_queue("new", config).await), error);
    }
    assert_eq!(queue.config().await?, fifo());
    assert_matches!(t.broker().queue("new").await, Err(Error::QueueNotFound { .. }));
    Ok(())
}

async fn the_largest_settings_overflow_nothing(t: &Fixture) -> Outcome {
    let (longest, most) = (limits::DURATION, u64::MAX);
    let times = fifo().visibility_timeout(longest).dedup_window(longest).retention(longest);
    let sizes = times.max_backlog_bytes(most).max_group_bytes(most).max_window_bytes(most);
    let queue = t.queue(sizes.hold_after(u32::MAX)).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    assert_eq!(queue.groups(GroupQuery::new().limit(usize::MAX)).await?.groups.len(), 1);
    assert_eq!(bodies(&queue.peek(PeekQuery::new().limit(usize::MAX)).await?), "A1");
    assert_eq!(bodies(&queue.receive_batch(usize::MAX).await?), "A1");
    t.advance(Duration::MAX).await;
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn sizes_of_zero_and_made_up_cursors(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    assert_eq!(invalid(queue.receive_batch(0).await), "invalid batch size: 0; use 1 or more");
    let error = invalid(queue.groups(GroupQuery::new().limit(0)).await);
    assert_eq!(error, "invalid page limit: 0; use 1 or more");
    let error = invalid(queue.peek(PeekQuery::new().limit(0)).await);
    assert_eq!(error, "invalid peek limit: 0; use 1 or more");
    assert!(invalid("page 2".parse::<GroupCursor>()).starts_with(r#"invalid cursor: "page 2";"#));
    Ok(())
}

cases! {
    names_that_are_empty_or_too_long,
    a_queue_name_is_measured_in_bytes,
    control_characters_are_escaped_in_errors,
    a_fifo_message_without_a_group,
    a_body_over_the_queues_limit,
    too_many_or_too_large_attributes,
    absurd_durations_in_calls,
    settings_out_of_bounds,
    the_largest_settings_overflow_nothing,
    sizes_of_zero_and_made_up_cursors,
}
