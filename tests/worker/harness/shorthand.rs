//! Short forms for messages that are named like `A1`, and for reports.

use super::*;

/// What a message such as `A1` counts against the backlog limits: body, group and 200 bytes.
pub const SIZE: u64 = 203;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn fifo() -> QueueConfig {
    QueueConfig::fifo()
}

/// The message with the body `name`, in the group named by its first letter.
pub fn message(name: &str) -> Message {
    Message::new(name.to_owned()).group(&name[..1])
}

pub fn name(envelope: &Envelope) -> &str {
    str::from_utf8(envelope.body()).unwrap()
}

/// The job of a batch that has the body `wanted`.
pub fn find<'a>(jobs: &'a [Job], wanted: &str) -> Option<&'a Job> {
    jobs.iter().find(|job| name(job) == wanted)
}

/// `A1#k` has the deduplication ID `k`.
pub async fn put(queue: &Queue, names: &str) -> Outcome {
    for name in names.split_whitespace() {
        let with_id = name.split_once('#').map(|(name, id)| message(name).dedup_id(id));
        assert!(!queue.send(with_id.unwrap_or_else(|| message(name))).await?.is_duplicate());
    }
    Ok(())
}

/// The queue's messages, by group and then in order.
pub async fn contents(queue: &Queue) -> Result<String> {
    let mut messages = queue.peek(PeekQuery::new()).await?;
    messages.sort_by_key(|message| (message.group().to_owned(), message.sequence()));
    Ok(Vec::from_iter(messages.iter().map(|message| name(message))).join(" "))
}

pub async fn blocked(queue: &Queue, group: &str) -> Result<Option<Blocked>> {
    Ok(queue.group(group).await?.unwrap().blocked)
}

pub async fn head(queue: &Queue, group: &str) -> Result<HeadInfo> {
    Ok(queue.group(group).await?.unwrap().head.unwrap())
}

pub async fn claim(facts: &FactStore, key: &str, lock: Duration) -> Result<Claim> {
    match facts.claim(key, lock).await? {
        ClaimOutcome::Claimed(claim) => Ok(claim),
        other => panic!("{key} could not be claimed: {other:?}"),
    }
}

/// Succeeds after `seconds`.
pub async fn work(seconds: u64) -> Handled {
    sleep(secs(seconds)).await;
    Ok(())
}

/// Fails if `condition` holds.
pub fn fail_if(condition: bool) -> Handled {
    if condition { Err(Failure::new("broken")) } else { Ok(()) }
}

/// The counts that are not zero, as `succeeded 2, failed 1`.
pub fn counts(report: WorkerReport) -> String {
    let WorkerReport { succeeded, skipped, failed, failed_permanently, released, lost, .. } =
        report;
    let names = ["succeeded", "skipped", "failed", "failed_permanently", "released", "lost"];
    let counts =
        names.into_iter().zip([succeeded, skipped, failed, failed_permanently, released, lost]);
    let shown = counts.filter(|&(_, count)| count > 0).map(|(name, n)| format!("{name} {n}"));
    Vec::from_iter(shown).join(", ")
}

/// Runs `worker` until its queue is empty, and returns its [`counts`].
pub async fn finish(worker: Worker) -> Result<String> {
    worker.run_until_empty().await.map(counts)
}

/// Runs `worker` in the background until `shutdown`. The result gives its [`counts`].
pub fn start(
    worker: Worker,
    shutdown: impl Future<Output: Send> + Send + 'static,
) -> impl Future<Output = Result<String>> {
    let task = tokio::spawn(worker.run(shutdown));
    async { task.await.unwrap().map(counts) }
}

pub fn never() -> std::future::Pending<()> {
    pending()
}
