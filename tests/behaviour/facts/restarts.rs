//! Every answer of a fact store holds after a crash.

use crate::harness::*;

async fn a_fact_keeps_its_result_and_its_time_and_expires_on_time(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new().retention(secs(10))).await?;
    facts.take("k").await?.complete("receipt 7").await?;
    let fact = facts.get("k").await?;
    t.cut_power();
    t.advance(millis(9_999)).await;
    t.cut_power();
    assert_eq!(facts.get("k").await?, fact);
    t.advance(millis(1)).await;
    t.cut_power();
    assert_eq!(facts.stats().await?, FactStats::default());
    Ok(())
}

async fn a_restart_ends_claims_for_good_with_their_outcomes_unknown(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let before = facts.take("running").await?;
    facts.take("released").await?.release().await?;
    t.cut_power();
    assert!(!claim_lost(before.complete("").await));
    t.keep_leases(true);
    t.cut_power();
    assert!(!claim_lost(before.complete("").await));
    assert!(facts.take("running").await?.earlier_outcome_unknown());
    assert!(!facts.take("released").await?.earlier_outcome_unknown());
    Ok(())
}

async fn a_claim_is_kept_with_the_leases(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let former = facts.take("k").await?;
    t.advance(secs(30)).await;
    let owner = facts.take("k").await?;
    owner.extend(secs(500)).await?;
    t.keep_leases(true);
    t.cut_power();
    assert_eq!(facts.locked_until("k").await?, t.now() + secs(500));
    assert!(!claim_lost(former.complete("stale").await));
    assert!(facts.find_claim("k", owner.token()).await?.earlier_outcome_unknown());
    owner.complete("fresh").await?;
    t.cut_power();
    assert_eq!(facts.result("k").await?.unwrap(), "fresh");
    assert_eq!(facts.counts().await?, (1, 0, 0));
    Ok(())
}

async fn tokens_rise_even_when_nothing_is_left_of_the_earlier_ones(t: &Fixture) -> Outcome {
    let mut highest = 0;
    for _ in 0..4 {
        let claim = t.facts(FactConfig::new()).await?.take("k").await?;
        assert!(claim.token() > highest);
        highest = claim.token();
        t.broker().delete_fact_store("work").await?;
        t.cut_power();
    }
    Ok(())
}

cases! {
    needs a durable store:
    a_fact_keeps_its_result_and_its_time_and_expires_on_time,
    #[not_shared = "a claim outlives its broker, because others may still be running"]
    a_restart_ends_claims_for_good_with_their_outcomes_unknown,
    a_claim_is_kept_with_the_leases,
    tokens_rise_even_when_nothing_is_left_of_the_earlier_ones,
}
