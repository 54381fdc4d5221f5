//! How long facts and unfinished claims are remembered.

use crate::harness::*;

fn keep(seconds: u64) -> FactConfig {
    FactConfig::new().retention(secs(seconds))
}

async fn by_default_a_fact_lasts_seven_days_from_its_completion(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let claim = facts.take("k").await?;
    t.advance(secs(10)).await;
    claim.complete("done").await?;
    t.advance(secs(7 * 86_400) - millis(1)).await;
    assert_matches!(facts.claim("k", secs(30)).await?, ClaimOutcome::Completed(_));
    t.advance(millis(1)).await;
    assert_eq!(facts.get("k").await?, None);
    assert_eq!(facts.stats().await?, FactStats::default());
    Ok(())
}

async fn work_that_is_done_again_after_its_fact_expired_has_the_new_result(t: &Fixture) -> Outcome {
    let facts = t.facts(keep(10)).await?;
    for result in ["first", "", "third"] {
        let claim = facts.take("k").await?;
        assert!(!claim.earlier_outcome_unknown());
        claim.complete(result).await?;
        t.advance(secs(9)).await;
        assert_eq!(facts.result("k").await?.unwrap(), result);
        t.advance(secs(1)).await;
    }
    Ok(())
}

async fn a_doubt_lasts_for_the_retention_from_the_end_of_its_lock(t: &Fixture) -> Outcome {
    let facts = t.facts(keep(10)).await?;
    let (_early, late) = (facts.take("early").await?, facts.take("late").await?);
    t.advance(millis(39_999)).await;
    assert!(facts.take("early").await?.earlier_outcome_unknown());
    t.advance(millis(1)).await;
    assert!(!claim_lost(late.complete("").await));
    assert!(!facts.take("late").await?.earlier_outcome_unknown());
    assert_eq!((facts.counts().await?, facts.stats().await?.bytes), ((0, 2, 0), 320));
    Ok(())
}

async fn a_longer_retention_keeps_what_is_live_and_revives_nothing(t: &Fixture) -> Outcome {
    let facts = t.facts(keep(10)).await?;
    facts.take("old").await?.complete("1").await?;
    facts.take("old doubt").await?.abandon().await?;
    t.advance(millis(1)).await;
    facts.take("live").await?.complete("2").await?;
    t.advance(millis(9_999)).await;
    t.facts(keep(100)).await?;
    assert_eq!((facts.get("old").await?, facts.counts().await?), (None, (1, 0, 0)));
    t.advance(secs(90)).await;
    assert_eq!(facts.result("live").await?.unwrap(), "2");
    t.advance(millis(1)).await;
    assert_eq!(facts.get("live").await?, None);
    Ok(())
}

async fn a_shorter_retention_ends_facts_for_good_and_no_lock(t: &Fixture) -> Outcome {
    let facts = t.facts(keep(100)).await?;
    facts.take("old").await?.complete("1").await?;
    let running = facts.take("running").await?;
    t.advance(secs(5)).await;
    facts.take("live").await?.complete("2").await?;
    t.facts(keep(5)).await?;
    t.facts(keep(100)).await?;
    assert_eq!((facts.get("old").await?, facts.counts().await?), (None, (1, 1, 0)));
    assert_eq!(facts.locked_until("running").await?, running.deadline());
    Ok(())
}

cases! {
    by_default_a_fact_lasts_seven_days_from_its_completion,
    work_that_is_done_again_after_its_fact_expired_has_the_new_result,
    a_doubt_lasts_for_the_retention_from_the_end_of_its_lock,
    a_longer_retention_keeps_what_is_live_and_revives_nothing,
    a_shorter_retention_ends_facts_for_good_and_no_lock,
}
