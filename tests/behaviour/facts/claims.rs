//! What a claim finds, and who may settle it. `take` locks a key for 30 seconds.

use crate::harness::*;

async fn a_key_is_claimed_then_in_progress_then_completed(t: &Fixture) -> Outcome {
    let (facts, start) = (t.facts(FactConfig::new()).await?, t.now());
    let claim = facts.take("k").await?;
    assert_eq!((claim.deadline(), claim.earlier_outcome_unknown()), (start + secs(30), false));
    t.advance(secs(5)).await;
    assert_eq!(facts.locked_until("k").await?, start + secs(30));
    assert_eq!((facts.get("k").await?, facts.counts().await?), (None, (0, 1, 0)));

    claim.complete("receipt 7").await?;
    t.advance(secs(100)).await;
    let fact = facts.get("k").await?.unwrap();
    assert_eq!((&*fact.result, fact.completed_at), (&b"receipt 7"[..], start + secs(5)));
    assert_matches!(facts.claim("k", secs(1)).await?, ClaimOutcome::Completed(it) if it == fact);
    assert_eq!(facts.counts().await?, (1, 0, 0));
    Ok(())
}

async fn each_key_has_its_own_result_which_may_be_empty(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let result = |number: usize| number.to_string().repeat(number % 3);
    let mut claims = Vec::new();
    for number in 0..100 {
        claims.push((number, facts.take(&format!("k{number}")).await?));
    }
    for (number, claim) in claims.into_iter().rev() {
        claim.complete(result(number)).await?;
    }
    for number in 0..100 {
        assert_eq!(facts.result(&format!("k{number}")).await?.unwrap(), result(number));
    }
    Ok(())
}

async fn looking_claims_nothing(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    assert_eq!(facts.get("k").await?, None);
    assert_eq!(facts.stats().await?, FactStats::default());
    assert!(!facts.take("k").await?.earlier_outcome_unknown());
    Ok(())
}

async fn a_lock_ends_on_time_and_the_new_owner_is_told_of_the_doubt(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let first = facts.take("k").await?;
    t.advance(millis(29_999)).await;
    assert_eq!(facts.locked_until("k").await?, first.deadline());
    t.advance(millis(1)).await;
    assert_eq!(facts.counts().await?, (0, 0, 1));
    let second = facts.take("k").await?;
    assert!(second.earlier_outcome_unknown() && second.token() > first.token());
    assert_eq!(facts.counts().await?, (0, 1, 0));
    Ok(())
}

async fn an_extension_counts_from_now_and_can_shorten(t: &Fixture) -> Outcome {
    let (facts, start) = (t.facts(FactConfig::new()).await?, t.now());
    let claim = facts.take("k").await?;
    t.advance(secs(20)).await;
    claim.extend(secs(60)).await?;
    assert_eq!(claim.deadline(), start + secs(80));
    t.advance(secs(20)).await;
    assert_eq!(facts.locked_until("k").await?, start + secs(80));
    claim.extend(secs(1)).await?;
    t.advance(millis(999)).await;
    assert_eq!(facts.locked_until("k").await?, start + secs(41));
    t.advance(millis(1)).await;
    assert!(facts.take("k").await?.earlier_outcome_unknown());
    Ok(())
}

async fn a_late_owner_can_extend_and_complete_until_it_is_taken_over(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let claim = facts.take("k").await?;
    t.advance(secs(60)).await;
    claim.extend(secs(5)).await?;
    assert_eq!(facts.locked_until("k").await?, t.now() + secs(5));
    t.advance(secs(60)).await;
    claim.complete("late").await?;
    assert_eq!(facts.result("k").await?.unwrap(), "late");
    Ok(())
}

/// Tries every call, which must fail alike, and returns whether they say that the work is done.
async fn is_refused(claim: &Claim) -> bool {
    let completed = claim_lost(claim.complete("stale").await);
    for result in [claim.extend(secs(500)).await, claim.release().await, claim.abandon().await] {
        assert_eq!(claim_lost(result), completed);
    }
    completed
}

async fn a_former_owner_changes_nothing_so_a_third_is_refused_too(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let former = facts.take("k").await?;
    t.advance(secs(30)).await;
    let owner = facts.take("k").await?;
    assert!(!is_refused(&former).await);
    assert_eq!(facts.locked_until("k").await?, owner.deadline());

    owner.complete("fresh").await?;
    assert!(is_refused(&former).await && is_refused(&owner).await);
    assert_eq!(facts.result("k").await?.unwrap(), "fresh");
    Ok(())
}

async fn a_release_frees_the_key_at_once_and_ends_the_claim(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let first = facts.take("k").await?;
    first.release().await?;
    assert!(!is_refused(&first).await);
    assert_eq!(facts.stats().await?, FactStats::default());
    assert!(!facts.take("k").await?.earlier_outcome_unknown());
    Ok(())
}

async fn abandoning_leaves_a_doubt_that_no_release_clears(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    // Between two milliseconds, where rounding up would keep the key locked.
    t.advance(Duration::from_micros(300)).await;
    let first = facts.take("k").await?;
    first.abandon().await?;
    assert!(!is_refused(&first).await);
    for _ in 0..2 {
        assert_eq!(facts.counts().await?, (0, 0, 1));
        let next = facts.take("k").await?;
        assert!(next.earlier_outcome_unknown());
        next.release().await?;
        assert!(!is_refused(&next).await);
    }
    Ok(())
}

async fn only_the_owners_token_resumes_a_claim(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let (mine, other) = (facts.take("mine").await?, facts.take("other").await?);
    for (key, token) in [("mine", other.token()), ("mine", 0), ("unknown", mine.token())] {
        assert!(!claim_lost(facts.find_claim(key, token).await));
    }
    let resumed = facts.find_claim("mine", mine.token()).await?;
    assert_eq!((resumed.token(), resumed.deadline()), (mine.token(), mine.deadline()));
    resumed.complete("done").await?;
    assert!(is_refused(&mine).await);
    Ok(())
}

async fn tokens_rise_across_keys_releases_and_stores(t: &Fixture) -> Outcome {
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let facts = t.facts(FactConfig::new()).await?;
        for key in ["a", "b", "a", "c", "a"] {
            let claim = facts.take(key).await?;
            tokens.push(claim.token());
            claim.release().await?;
        }
        t.broker().delete_fact_store("work").await?;
    }
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    Ok(())
}

cases! {
    a_key_is_claimed_then_in_progress_then_completed,
    each_key_has_its_own_result_which_may_be_empty,
    looking_claims_nothing,
    a_lock_ends_on_time_and_the_new_owner_is_told_of_the_doubt,
    an_extension_counts_from_now_and_can_shorten,
    a_late_owner_can_extend_and_complete_until_it_is_taken_over,
    a_former_owner_changes_nothing_so_a_third_is_refused_too,
    a_release_frees_the_key_at_once_and_ends_the_claim,
    abandoning_leaves_a_doubt_that_no_release_clears,
    only_the_owners_token_resumes_a_claim,
    tokens_rise_across_keys_releases_and_stores,
}
