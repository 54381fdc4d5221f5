//! Connections that stay open and pass nothing. These cases sit through real timeouts.

use crate::harness::*;

async fn behind_a_proxy() -> Result<(Proxy, Queue)> {
    let proxy = Proxy::to(cluster::shared().port);
    let broker = Broker::builder().schema(cluster::new_schema()).connect(proxy.url()).await?;
    Ok((proxy, broker.create_queue("jobs", QueueConfig::fifo()).await?))
}

async fn a_send_goes_on_over_a_new_connection() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    proxy.silence_all();
    queue.send(message("A1")).await?;
    assert_eq!(contents(&queue).await?, "A1");
    Ok(())
}

async fn a_commit_is_unknown_and_its_error_names_the_host() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    proxy.cut_at("A: unanswered", Cut::Silently);
    let (error, back) =
        queue.send(message("A: unanswered").dedup_id("x")).await.unwrap_err().into_parts();
    assert!(matches!(error, Error::OutcomeUnknown { .. }) && error.is_outage(), "{error}");
    let cause = format!("127.0.0.1:{}: the server has not answered for 10 seconds", proxy.port);
    assert!(error.to_string().contains(&cause), "{error}");
    queue.send(back).await?;
    assert_eq!(contents(&queue).await?, "A: unanswered");
    Ok(())
}

async fn a_lease_ends_and_health_says_when_timers_stand() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    queue.send(message("A1")).await?;
    drop(
        queue
            .receive_with(ReceiveOptions::new().visibility_timeout(Duration::from_secs(3)))
            .await?,
    );
    // Only a round of maintenance says this, so calls get a new connection while the timers stand.
    proxy.cut_at("seen_at, timeline", Cut::Silently);
    eventually(async || proxy.has_cut()).await;
    let health = async || {
        tokio::time::timeout(Duration::from_secs(1), queue.broker().check_health()).await.ok()
    };
    let stands = |error: Error| error.to_string().contains("no lease or delay has been ended");
    eventually(async || health().await.and_then(Result::err).is_some_and(stands)).await;
    assert_eq!(queue.receive().await?.receive_count(), 2);
    eventually(async || health().await == Some(Ok(()))).await;
    Ok(())
}

async fn the_listener_is_replaced() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let queue = schema.queue(QueueConfig::fifo()).await?;
    let builder = Broker::builder().schema(&schema.name).clock(&schema.clock);
    let direct = cluster::shared().url();
    let listener = format!("{}?application_name={}", proxy.url(), schema.name);
    let broker = builder.listen_url(listener).connect(direct).await?;
    let receiver = waiting_receiver(&broker.queue("jobs").await?).await;
    let listens =
        format!("SELECT query FROM pg_stat_activity WHERE application_name = '{}'", schema.name);
    eventually(async || cluster::shared().sql(&listens).starts_with("LISTEN")).await;
    let receiver = tokio::spawn(receiver);
    tokio::time::sleep(Duration::from_millis(300)).await;
    proxy.silence_all();
    queue.send(message("A1")).await?;
    assert_eq!(receiver.await??.body(), "A1");
    Ok(())
}

async fn closing_ends_although_no_server_answers() -> Outcome {
    let server = Cluster::start("fsync = off");
    let pooler = Pooler::start(&server, "");
    let broker = Broker::connect(format!("{}?connect_timeout=1", pooler.url())).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    // A paused pooler takes connections and statements, and answers no statement.
    let console = format!("postgres://laneq@127.0.0.1:{}/pgbouncer", pooler.port);
    server.run("psql", &["-Xq", "-d", &console, "-c", "PAUSE"]);
    let (sent, closed) = futures_lite::future::zip(queue.send(message("A1")), broker.close()).await;
    assert!(sent.unwrap_err().error().is_outage() && closed.unwrap_err().is_outage());
    Ok(())
}

/// The cases only wait, so they run at once.
async fn every_wait_for_a_silent_server_ends() -> Outcome {
    type Case = std::pin::Pin<Box<dyn Future<Output = Outcome>>>;
    let cases: [fn() -> Case; 5] = [
        || Box::pin(a_send_goes_on_over_a_new_connection()),
        || Box::pin(a_commit_is_unknown_and_its_error_names_the_host()),
        || Box::pin(a_lease_ends_and_health_says_when_timers_stand()),
        || Box::pin(the_listener_is_replaced()),
        || Box::pin(closing_ends_although_no_server_answers()),
    ];
    std::thread::scope(|scope| cases.map(|case| drop(scope.spawn(move || run(case())))));
    Ok(())
}

cases! {
    every_wait_for_a_silent_server_ends,
}
