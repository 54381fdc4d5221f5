//! A full fact store, and input that none takes.

use crate::harness::*;

async fn a_full_store_refuses_new_keys_and_goes_on_with_those_that_it_has(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new().max_bytes(360)).await?;
    facts.take("done").await?.complete("").await?;
    let (_stalled, running) = (facts.take("stalled").await?, facts.take("running").await?);
    assert_eq!(facts.stats().await?.bytes, 40 + 2 * 160);
    assert_eq!(full(facts.take("new").await), (Limit::Facts, 360));

    assert_matches!(facts.claim("done", secs(1)).await?, ClaimOutcome::Completed(_));
    running.complete(vec![7; 1000]).await?;
    t.advance(secs(30)).await;
    assert!(facts.take("stalled").await?.earlier_outcome_unknown());
    assert_eq!(facts.stats().await?.bytes, 40 + 160 + 40 + 64 + 1000);
    assert_eq!(facts.counts().await?, (2, 1, 0));
    Ok(())
}

async fn room_comes_back_the_moment_that_it_is_free(t: &Fixture) -> Outcome {
    let config = FactConfig::new().max_bytes(160).retention(secs(10));
    let facts = t.facts(config.clone()).await?;
    facts.take("released").await?.release().await?;
    facts.take("done").await?.complete("result").await?;
    t.advance(millis(9_999)).await;
    full(facts.take("a").await);
    t.advance(millis(1)).await;
    facts.take("a").await?;
    full(facts.take("b").await);
    t.facts(config.max_bytes(320)).await?;
    facts.take("b").await?;
    Ok(())
}

async fn a_lower_limit_evicts_nothing(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    facts.take("k").await?.complete(vec![7; 1000]).await?;
    t.facts(FactConfig::new().max_bytes(160)).await?;
    assert_eq!(full(facts.take("new").await), (Limit::Facts, 160));
    assert_eq!(facts.result("k").await?.unwrap(), vec![7; 1000]);
    Ok(())
}

async fn a_key_is_any_text_up_to_the_limit_and_all_of_it_counts(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let long = "k".repeat(limits::FACT_KEY_BYTES - 1);
    for key in [&format!("{long}a"), &format!("{long}b"), "süß\0/ \n"] {
        facts.take(key).await?;
    }
    for key in ["", &format!("{long}ab")] {
        assert!(invalid(facts.take(key).await).contains("fact key"));
        assert!(invalid(facts.get(key).await).contains("fact key"));
        assert!(invalid(facts.find_claim(key, 1).await).contains("fact key"));
    }
    assert_eq!(facts.counts().await?, (0, 3, 0));
    Ok(())
}

async fn a_bad_lock_or_result_leaves_the_claim_as_it_was(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    assert!(invalid(facts.claim("k", Duration::MAX).await).contains("lock"));
    let (claim, most) = (facts.take("k").await?, limits::FACT_RESULT_BYTES);
    assert!(invalid(claim.extend(Duration::MAX).await).contains("lock"));
    assert!(invalid(claim.complete(vec![7; most + 1]).await).contains("fact result"));
    assert_eq!(facts.locked_until("k").await?, t.now() + secs(30));
    claim.complete(vec![7; most]).await?;
    assert_eq!(facts.result("k").await?.unwrap(), vec![7; most]);
    Ok(())
}

async fn the_longest_lock_and_retention_do_not_overflow(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new().retention(limits::DURATION)).await?;
    let claim = facts.take("k").await?;
    claim.extend(limits::DURATION).await?;
    assert_eq!(facts.locked_until("k").await?, t.now() + limits::DURATION);
    t.advance(limits::DURATION).await;
    assert!(facts.take("k").await?.earlier_outcome_unknown());
    Ok(())
}

async fn a_bad_config_or_name_makes_and_changes_nothing(t: &Fixture) -> Outcome {
    let (facts, broker) = (t.facts(FactConfig::new()).await?, t.broker());
    let bad = [
        ("retention", FactConfig::new().retention(Duration::ZERO)),
        ("retention", FactConfig::new().retention(Duration::MAX)),
        ("max_bytes", FactConfig::new().max_bytes(159)),
    ];
    for (field, config) in bad {
        for name in ["work", "new"] {
            assert!(invalid(broker.create_fact_store(name, config.clone()).await).contains(field));
        }
    }
    for name in ["", &"n".repeat(limits::QUEUE_NAME_BYTES + 1)] {
        invalid(broker.create_fact_store(name, FactConfig::new()).await);
        invalid(broker.fact_store(name).await);
        invalid(broker.delete_fact_store(name).await);
    }
    assert_eq!(broker.fact_store_names().await?, ["work"]);
    assert_eq!(facts.config().await?, FactConfig::new());
    Ok(())
}

cases! {
    a_full_store_refuses_new_keys_and_goes_on_with_those_that_it_has,
    room_comes_back_the_moment_that_it_is_free,
    a_lower_limit_evicts_nothing,
    a_key_is_any_text_up_to_the_limit_and_all_of_it_counts,
    a_bad_lock_or_result_leaves_the_claim_as_it_was,
    the_longest_lock_and_retention_do_not_overflow,
    a_bad_config_or_name_makes_and_changes_nothing,
}
