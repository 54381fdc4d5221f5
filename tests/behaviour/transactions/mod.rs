//! An ack, a fact and follow-up messages in one commit.

mod commits;
mod refusals;

use crate::harness::*;

/// A consumer of `jobs` that has received A1, with A2 behind it, and has claimed `k` for as long.
struct Stage {
    jobs: Queue,
    out: Queue,
    facts: FactStore,
    delivery: Delivery,
    claim: Claim,
}

impl Stage {
    fn new(t: &Fixture, out: QueueConfig) -> Call<'_, Outcome<Self>> {
        Box::pin(async move {
            let (jobs, facts) = (t.queue(fifo()).await?, t.facts(FactConfig::new()).await?);
            let out = t.broker().create_queue("out", out).await?;
            jobs.put("A1 A2").await?;
            let (delivery, claim) = (jobs.take("A1").await?, facts.take("k").await?);
            Ok(Self { jobs, out, facts, delivery, claim })
        })
    }

    /// Acks A1, completes `k`, and sends X1 to `out`.
    fn transaction(&self, t: &Fixture) -> Transaction<'_> {
        let settles = t.transaction().ack(&self.jobs, &self.delivery).complete(&self.claim, "done");
        settles.send(&self.out, keyed("X1"))
    }

    /// What is in `jobs` and in `out`, and whether `k` is done.
    async fn state(&self) -> Outcome<(String, String, bool)> {
        let is_done = self.facts.get("k").await?.is_some();
        Ok((self.jobs.contents().await?, self.out.contents().await?, is_done))
    }

    /// Not even a key or some room is taken.
    fn assert_nothing_happened(&self) -> Call<'_, Outcome> {
        Box::pin(async move {
            assert_eq!(self.state().await?, ("A1 A2".into(), "".into(), false));
            let stats = self.out.stats().await?;
            assert_eq!((stats.backlog, stats.window_keys, stats.totals.sent), (0, 0, 0));
            Ok(())
        })
    }

    fn assert_all_happened(&self) -> Call<'_, Outcome> {
        Box::pin(async move {
            assert_eq!(self.state().await?, ("A2".into(), "X1".into(), true));
            Ok(())
        })
    }
}

fn keyed(name: &str) -> Message {
    message(name).dedup_id(name)
}
