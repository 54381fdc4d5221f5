//! Making, finding and deleting fact stores.

use crate::harness::*;

async fn creating_again_opens_the_same_store_with_the_new_config(t: &Fixture) -> Outcome {
    let first = t.facts(FactConfig::new()).await?;
    first.take("k").await?.complete("done").await?;
    let config = FactConfig::new().retention(secs(5)).max_bytes(999);
    for same in [t.facts(config.clone()).await?, t.broker().fact_store("work").await?, first] {
        assert_eq!(same.config().await?, config);
        assert_eq!(same.result("k").await?.unwrap(), "done");
    }
    Ok(())
}

async fn creating_again_applies_only_what_was_set(t: &Fixture) -> Outcome {
    let (day, default) = (secs(24 * 3600), FactConfig::new());
    let facts = t.facts(FactConfig::new().retention(30 * day).max_bytes(999)).await?;
    facts.take("k").await?.complete("done").await?;
    t.advance(8 * day).await;
    assert_eq!(t.facts(default.clone()).await?.result("k").await?.unwrap(), "done");
    t.facts(default.clone().retention(default.get_retention())).await?;
    assert_eq!(facts.config().await?, default.clone().max_bytes(999));
    let plain = t.broker().create_fact_store("plain", default.clone()).await?;
    assert_eq!(t.facts(plain.config().await?).await?.config().await?, default);
    Ok(())
}

async fn stores_share_no_keys_and_no_names_with_queues(t: &Fixture) -> Outcome {
    let (facts, broker) = (t.facts(FactConfig::new()).await?, t.broker());
    broker.create_queue("jobs", fifo()).await?;
    assert_matches!(broker.fact_store("jobs").await, Err(Error::FactStoreNotFound { .. }));
    assert_matches!(broker.delete_fact_store("jobs").await, Err(Error::FactStoreNotFound { .. }));
    let other = broker.create_fact_store("jobs", FactConfig::new()).await?;
    facts.take("k").await?.complete("one").await?;
    other.take("k").await?.complete("another").await?;
    broker.delete_queue("jobs").await?;
    assert_eq!(broker.fact_store_names().await?, ["jobs", "work"]);
    assert_eq!(other.result("k").await?.unwrap(), "another");
    Ok(())
}

async fn assert_every_call_fails(facts: &FactStore, claim: &Claim, expected: Error) {
    let errors = [
        facts.take("k").await.err(),
        facts.get("k").await.err(),
        facts.stats().await.err(),
        facts.config().await.err(),
        claim.extend(secs(1)).await.err(),
        claim.complete("").await.err(),
        claim.release().await.err(),
        claim.abandon().await.err(),
    ];
    assert_eq!(errors.to_vec(), vec![Some(expected); 8]);
}

async fn a_deleted_store_forgets_all_and_its_handles_never_reach_the_next(t: &Fixture) -> Outcome {
    let old = t.facts(FactConfig::new()).await?;
    old.take("done").await?.complete("result").await?;
    let claim = old.take("running").await?;
    t.broker().delete_fact_store("work").await?;
    assert_matches!(t.broker().fact_store("work").await, Err(Error::FactStoreNotFound { .. }));
    let new = t.facts(FactConfig::new()).await?;
    assert_every_call_fails(&old, &claim, Error::FactStoreDeleted).await;
    for key in ["done", "running"] {
        assert!(!new.take(key).await?.earlier_outcome_unknown());
    }
    Ok(())
}

async fn closing_the_broker_stops_its_stores(t: &Fixture) -> Outcome {
    let facts = t.facts(FactConfig::new()).await?;
    let claim = facts.take("running").await?;
    t.broker().close().await?;
    assert_every_call_fails(&facts, &claim, Error::BrokerClosed).await;
    assert_matches!(t.facts(FactConfig::new()).await, Err(Error::BrokerClosed));
    Ok(())
}

cases! {
    creating_again_opens_the_same_store_with_the_new_config,
    creating_again_applies_only_what_was_set,
    stores_share_no_keys_and_no_names_with_queues,
    a_deleted_store_forgets_all_and_its_handles_never_reach_the_next,
    closing_the_broker_stops_its_stores,
}
