//! The URLs that psql and sqlx take, and those with several hosts.

use std::net::TcpListener;
use std::time::Instant;

use crate::harness::logins::*;
use crate::harness::*;

async fn the_parameters_of_libpq_and_sqlx_are_taken() -> Outcome {
    let server = cluster::shared();
    for parameters in [
        "gssencmode=disable client_encoding=LATIN1 target_session_attrs=primary",
        "gssencmode=prefer krbsrvname=x gsslib=gssapi sslcompression=0 replication=off",
        "keepalives_count=3 keepalives_idle=4 keepalives_interval=5 tcp_user_timeout=9000",
        "keepalives=0 target_session_attrs=any channel_binding=disable sslpassword=x",
        "hostaddr=127.0.0.1 target_session_attrs=read-write fallback_application_name=x",
    ] {
        expect(server, parameters, Plain).await;
    }
    let sqlx = "pgbouncer=true statement-cache-capacity=0 ssl-mode=DISABLE ssl-root-cert=none";
    expect_of_laneq(server, sqlx, Plain).await;
    for options in ["options=-c%20work_mem%3Dx%5C%20y", "options[work_mem]=x%20y"] {
        let error = refusal(&format!("{}?{options}", server.url())).await;
        assert!(error.to_string().contains(r#""work_mem": "x y""#), "{error}");
    }
    Ok(())
}

async fn a_unix_socket_needs_no_tls_whatever_sslmode_says() -> Outcome {
    let server = Cluster::start("fsync = off");
    let directory = server.file("data").display().to_string();
    server.configure(&format!("unix_socket_directories = '{directory}'"));
    server.admit("local all all trust");
    server.control(&["restart", "-l", "log"]);
    expect(&server, "host=./data sslmode=verify-full sslrootcert=./missing", Plain).await;
    let url = format!("postgres://laneq@{}:{}/none", directory.replace('/', "%2F"), server.port);
    let error = refusal(&url).await.to_string();
    let socket = format!("{directory}/.s.PGSQL.{}", server.port);
    assert!(error.contains(&format!("{socket}: database \"none\" does not exist")), "{error}");
    Ok(())
}

async fn a_silent_host_is_passed_over_and_then_left_alone() -> Outcome {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let (server, port) = (cluster::shared(), silent.local_addr()?.port());
    let hosts = format!("postgres://laneq@127.0.0.1:{port},127.0.0.1:{}/postgres", server.port);
    let url = format!("{hosts}?connect_timeout=2&application_name=patient");
    let broker = Schema::new().broker_at(&url).await?;
    // A receiver that waits makes the broker open a second connection.
    let _receiver =
        waiting_receiver(&broker.create_queue("jobs", QueueConfig::fifo()).await?).await;
    let open = "SELECT count(*) > 1 FROM pg_stat_activity WHERE application_name = 'patient'";
    while server.sql(open) != "t" {
        tokio::task::yield_now().await;
    }
    silent.set_nonblocking(true)?;
    assert_eq!(silent.incoming().take_while(Result::is_ok).count(), 1);

    let start = Instant::now();
    let error = refusal(&format!("postgres://laneq@127.0.0.1:{port}?connect_timeout=1")).await;
    assert!(error.to_string().contains(&format!("127.0.0.1:{port}: no answer")), "{error}");
    assert!(error.is_outage() && start.elapsed() < Duration::from_secs(9), "{error}");
    Ok(())
}

async fn random_order_reaches_every_host() -> Outcome {
    let server = cluster::shared();
    let (schema, proxies) = (Schema::new(), [(); 2].map(|()| Proxy::to(server.port)));
    proxies.iter().for_each(|proxy| proxy.cut_at("balanced", Cut::BeforeRequest));
    let url = format!(
        "host=127.0.0.1,127.0.0.1,127.0.0.1 port={},{},{} user=laneq dbname=postgres \
         application_name=balanced load_balance_hosts=random",
        server.port, proxies[0].port, proxies[1].port,
    );
    for _ in 0..200 {
        if !proxies.iter().all(Proxy::has_cut) {
            schema.broker_at(&url).await?;
        }
    }
    assert!(proxies.iter().all(Proxy::has_cut));
    Ok(())
}

cases! {
    the_parameters_of_libpq_and_sqlx_are_taken,
    a_unix_socket_needs_no_tls_whatever_sslmode_says,
    a_silent_host_is_passed_over_and_then_left_alone,
    random_order_reaches_every_host,
}
