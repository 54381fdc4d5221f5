//! Each handler runs in a span that names its message, as do the worker's warnings.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use tracing::Instrument;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::harness::*;

thread_local! {
    static LINES: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.get_or_insert_default().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What this thread logs during `action`.
async fn logged(action: impl Future<Output = Result<String>>) -> Result<String> {
    // A global subscriber, because `tracing` caches across threads whether anyone listens.
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        let format = tracing_subscriber::fmt().without_time().with_ansi(false).with_target(false);
        let recording = || LINES.try_with(|lines| lines.borrow().is_some()).unwrap_or(false);
        let subscriber = format.with_writer(|| ThisThread).finish();
        subscriber.with(dynamic_filter_fn(move |_, _| recording())).init();
    });
    LINES.set(Some(Vec::new()));
    action.await?;
    Ok(String::from_utf8(LINES.take().unwrap()).unwrap())
}

async fn the_span_has_the_message_id_the_group_and_the_receive_count(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let id = queue.send(message("A1")).await?.id();
    let worker = t.worker(&queue, async |job: Job| {
        work(1).await?;
        tracing::info!("working");
        fail_if(job.attempts() == 1)
    });
    let log = logged(async { finish(worker).instrument(tracing::info_span!("app")).await }).await?;
    let span = |count| {
        format!(r#"app:job{{queue="jobs" message_id={id} group="A" receive_count={count}}}"#)
    };
    let expected = [
        format!(" INFO {}: working", span(1)),
        format!(r#" WARN {}: a job failed reason="broken" attempts=1"#, span(1)),
        format!(" INFO {}: working", span(2)),
    ];
    assert_eq!(Vec::from_iter(log.lines()), expected);
    Ok(())
}

async fn a_long_wait_for_room_is_logged_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let out = t.other_queue("out", fifo().max_group_bytes(SIZE)).await?;
    put(&out, "X1").await?;
    let handler = async move |job: Job| {
        job.send_on_ack(&out, message("X2"));
        Ok(())
    };
    for (seconds, warnings) in [(9, 0), (60, 1)] {
        let worker = t.worker(&queue, handler.clone()).grace_period(Duration::ZERO);
        let log = logged(start(worker, sleep(secs(seconds)))).await?;
        let warning = r#"a job waits to be acked cause=the backlog of group "X" is full"#;
        assert_eq!(log.matches(warning).count(), warnings, "{log}");
    }
    Ok(())
}

/// A root span with the `traceparent` of each job.
fn continued(jobs: &[Job]) -> tracing::Span {
    let parents = jobs.iter().map(|job| job.attribute("traceparent").unwrap().as_text().unwrap());
    tracing::info_span!(parent: None, "order", parents = Vec::from_iter(parents).join(","))
}

async fn a_hook_makes_the_span_from_the_job_or_the_batch(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let handle = async || {
        work(1).await?;
        tracing::info!("working");
        Ok(())
    };
    let cases = [
        (t.worker(&queue, move |_| handle()), vec!["00-a", "00-b"]),
        (t.batch_worker(&queue, 2, move |_| handle()), vec!["00-a,00-b"]),
    ];
    for (worker, parents) in cases {
        queue.send(message("A1").attribute("traceparent", "00-a")).await?;
        queue.send(message("B1").attribute("traceparent", "00-b")).await?;
        let run = finish(worker.span(continued));
        let log = logged(async { run.instrument(tracing::info_span!("app")).await }).await?;
        let line = |parents| format!(r#" INFO order{{parents="{parents}"}}: working"#);
        assert_eq!(Vec::from_iter(log.lines()), Vec::from_iter(parents.into_iter().map(line)));
    }
    Ok(())
}

async fn a_hook_that_panics_costs_the_job_only_its_span(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker = t.worker(&queue, async |_| {
        tracing::info!("working");
        Ok(())
    });
    let log = logged(finish(worker.span(continued))).await?;
    let [warning, working] = Vec::from_iter(log.lines())[..] else { panic!("{log}") };
    assert!(warning.contains("`Worker::span` panicked"), "{log}");
    assert!(working.starts_with(r#" INFO job{queue="jobs""#), "{log}");
    assert_eq!(queue.totals().await?.acked, 1);
    Ok(())
}

async fn in_the_span_of_a_batch_a_failure_names_its_message(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1").await?;
    let id = queue.send(message("B1")).await?.id();
    let worker =
        t.batch_worker(&queue, 2, async |jobs: Vec<Job>| fail_if(find(&jobs, "B1").is_some()));
    let log = logged(finish(worker)).await?;
    let warning = |size, text| format!(r#" WARN batch{{queue="jobs" size={size}}}: {text}"#);
    let expected = [
        warning(2, r#"a batch failed, and is tried again in halves reason="broken""#),
        warning(1, &format!(r#"a job failed message_id={id} reason="broken" attempts=1"#)),
    ];
    assert_eq!(Vec::from_iter(log.lines().take(2)), expected);
    Ok(())
}

cases! {
    a_hook_makes_the_span_from_the_job_or_the_batch,
    a_hook_that_panics_costs_the_job_only_its_span,
    in_the_span_of_a_batch_a_failure_names_its_message,
    a_long_wait_for_room_is_logged_once,
    the_span_has_the_message_id_the_group_and_the_receive_count,
}
