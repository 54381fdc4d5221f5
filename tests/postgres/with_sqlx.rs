//! An ack, a fact and sends inside a transaction of sqlx's.

use futures_lite::future::poll_once;
use sqlx::PgPool;

use crate::harness::*;

async fn open() -> Result<(Schema, Queue, PgPool), Box<dyn std::error::Error>> {
    let schema = Schema::new();
    let queue = schema.queue(QueueConfig::fifo()).await?;
    Ok((schema, queue, PgPool::connect(&cluster::shared().url()).await?))
}

async fn all_of_it_commits_or_rolls_back() -> Outcome {
    let (_schema, queue, pool) = open().await?;
    let facts = queue.broker().create_fact_store("done", FactConfig::new()).await?;
    queue.send_batch(["A1", "A2"].map(message)).await?.all_ok()?;
    let delivery = queue.receive().await?;
    let ClaimOutcome::Claimed(claim) = facts.claim("k", Duration::from_secs(30)).await? else {
        panic!()
    };
    let work = queue.broker().transaction().ack(&queue, &delivery).complete(&claim, "receipt");
    let work =
        work.send(&queue, message("B1").dedup_id("x")).send(&queue, message("B2").dedup_id("x"));
    for (commits, left) in [(false, "A1 A2"), (true, "A2 B1")] {
        let mut database = pool.begin().await?;
        let sent = work.apply_in_sqlx(&mut database).await?;
        assert_eq!(Vec::from_iter(sent.iter().map(Sent::is_duplicate)), [false, true]);
        if commits {
            database.commit().await?
        } else {
            database.rollback().await?
        }
        assert_eq!(
            (contents(&queue).await?, facts.get("k").await?.is_some()),
            (left.into(), commits)
        );
    }

    let mut database = pool.begin().await?;
    assert!(matches!(work.apply_in_sqlx(&mut database).await, Err(Error::LeaseLost { .. })));
    let send = queue.broker().transaction().send(&queue, message("C1"));
    send.apply_in_sqlx(&mut database).await?;
    send.apply_in_sqlx(&mut database).await?;
    database.commit().await?;
    assert_eq!(contents(&queue).await?, "A2 B1 C1 C1");
    Ok(())
}

async fn half_of_a_dropped_call_cannot_be_committed() -> Outcome {
    let (schema, queue, pool) = open().await?;
    let work = queue.broker().transaction().send(&queue, message("A1")).send(&queue, message("B1"));
    let (mut outcomes, mut is_done) = (std::collections::BTreeSet::new(), false);
    for polls in 1.. {
        let mut database = pool.begin().await?;
        let mut call = Box::pin(work.apply_in_sqlx(&mut database));
        for _ in 0..polls {
            is_done = is_done || poll_once(&mut call).await.transpose()?.is_some();
            queue.totals().await?;
        }
        drop(call);
        let has_committed = database.commit().await.is_ok();
        let groups = cluster::shared().sql(&format!("SELECT count(*) FROM {}.groups", schema.name));
        outcomes.insert(format!("{has_committed} {groups} {}", contents(&queue).await?));
        queue.purge().await?;
        if is_done {
            break;
        }
    }
    outcomes.remove("true 0 ");
    assert_eq!(Vec::from_iter(outcomes), ["false 0 ", "true 2 A1 B1"]);
    Ok(())
}

async fn a_lock_is_waited_for_only_so_long_and_the_users_setting_is_put_back() -> Outcome {
    let (schema, queue, pool) = open().await?;
    cluster::shared().sql(&format!(
        "CREATE FUNCTION {0}.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM set_config('test.seen', current_setting('lock_timeout'), false);
             RETURN NULL; END $$;
         CREATE TRIGGER note AFTER INSERT ON {0}.groups EXECUTE FUNCTION {0}.note()",
        schema.name
    ));
    let send = queue.broker().transaction().send(&queue, message("A1"));
    let mut first = pool.begin().await?;
    send.apply_in_sqlx(&mut first).await?;
    let settings = "SELECT current_setting('test.seen') || ' ' || current_setting('lock_timeout')
                           || ' ' || current_setting('enable_seqscan')";
    assert_eq!(
        sqlx::query_scalar::<_, String>(settings).fetch_one(&mut *first).await?,
        "1min 0 on"
    );

    for (setting, cause, is_outage) in [
        ("SET LOCAL lock_timeout = 50", "has kept a lock", true),
        ("SET LOCAL statement_timeout = 500", "raise `statement_timeout`", false),
    ] {
        let mut second = pool.begin().await?;
        sqlx::raw_sql(setting).execute(&mut *second).await?;
        let error = send.apply_in_sqlx(&mut second).await.unwrap_err();
        assert!(error.to_string().contains(cause) && error.is_outage() == is_outage, "{error}");
        second.commit().await?;
    }
    first.commit().await?;
    assert_eq!(contents(&queue).await?, "A1");
    Ok(())
}

cases! {
    all_of_it_commits_or_rolls_back,
    half_of_a_dropped_call_cannot_be_committed,
    a_lock_is_waited_for_only_so_long_and_the_users_setting_is_put_back,
}
