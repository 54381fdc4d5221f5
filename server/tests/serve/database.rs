//! The server's connections to PostgreSQL.

mod postgres {
    use std::thread::sleep;
    use std::time::{Duration, Instant};

    use crate::client::{Connection, Request};
    use crate::cluster::proxy::Proxy;
    use crate::cluster::{self, Pooler};
    use crate::servers::{Home, Process, wait_until};

    fn serve(home: &Home, line: &str) -> Process {
        home.serve(&format!("{line} --postgres-schema {} --log-level debug", cluster::new_schema()))
    }

    /// How many sessions with this application name meet `condition`.
    fn sessions(name: &str, condition: &str) -> usize {
        let count = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}' AND {condition}"
        );
        cluster::shared().sql(&count).parse().unwrap()
    }

    /// A server listens once a poll has found nothing, and waits.
    #[track_caller]
    fn wait_until_it_listens(name: &str) {
        wait_until("it listens", || sessions(name, "query LIKE 'LISTEN%'") == 1);
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn idle_queues_cost_five_transactions_a_second_at_most() {
        let (home, proxy) = (Home::new(), Proxy::to(cluster::shared().port));
        let server = serve(&home, &format!("--postgres {}?application_name=idle", proxy.url()));
        let names = Vec::from_iter((0..300).map(|number| format!("q{number}")));
        for name in &names {
            Request::create_queue(name).to(server.address).ok();
        }
        let poll =
            |name: &String| Connection::begin(server.address, &Request::receive(name, 20).bytes());
        let polls = Vec::from_iter(names[..30].iter().map(poll));
        home.wait_for_polls(polls.len());
        wait_until_it_listens("idle");
        wait_until("the polls have found nothing", || {
            sleep(Duration::from_millis(500));
            proxy.take_round_trips() < 10
        });

        // This spans two searches for move tasks. No transaction takes less than a round trip.
        let began = Instant::now();
        sleep(Duration::from_secs(6));
        let rate = proxy.take_round_trips() as f64 / began.elapsed().as_secs_f64();
        assert!(rate <= 5.0, "{rate:.1} round trips a second");
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn health_fails_while_connections_are_silent_and_recovers_by_itself() {
        let (home, proxy) = (Home::new(), Proxy::to(cluster::shared().port));
        let server = serve(&home, &format!("--postgres {}", proxy.url()));
        Request::create_queue("q").to(server.address).ok();
        let health = || {
            sleep(Duration::from_millis(100));
            Request::get("/health").to(server.address).status
        };
        assert_eq!(health(), 200);

        proxy.silence_all();
        wait_until("health fails", || health() == 503);
        wait_until("health recovers", || health() == 200);
        Request::send("q", "after").to(server.address).ok();
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn it_shuts_down_while_every_connection_falls_silent() {
        let (home, proxy) = (Home::new(), Proxy::to(cluster::shared().port));
        let server = serve(&home, &format!("--postgres {}?application_name=stops", proxy.url()));
        Request::create_queue("q").to(server.address).ok();
        let mut poll = Connection::begin(server.address, &Request::receive("q", 20).bytes());
        wait_until_it_listens("stops");

        proxy.silence_all();
        let _send = Connection::begin(server.address, &Request::send("q", "stuck").bytes());
        wait_until("the send arrives", || home.log().contains("SendMessage"));
        server.signal("TERM");
        poll.reply().unwrap().ok();
        wait_until("it stops", || {
            proxy.silence_all();
            home.log().contains("stopped")
        });
        server.exits_cleanly();
    }

    /// The two settings as flags, as variables and in a file.
    fn each_way(home: &Home, connections: usize, listen_url: &str) -> [String; 3] {
        home.write(
            "c.toml",
            format!("postgres-connections = {connections}\npostgres-listen-url = '{listen_url}'"),
        );
        [
            format!("--postgres-connections {connections} --postgres-listen-url {listen_url}"),
            format!(
                "LANEQ_POSTGRES_CONNECTIONS={connections} LANEQ_POSTGRES_LISTEN_URL={listen_url}"
            ),
            "--config c.toml".to_owned(),
        ]
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn the_pool_has_the_size_that_is_set() {
        let (home, url) = (Home::new(), cluster::shared().url());
        for (way, settings) in each_way(&home, 2, &url).iter().enumerate() {
            let name = format!("pool_{way}");
            let server =
                serve(&home, &format!("{settings} --postgres {url}?application_name={name}"));
            let create = |number| Request::create_queue(&format!("q{number}")).bytes();
            let send = |number| Request::send(&format!("q{number}"), "body").bytes();
            for requests in [Vec::from_iter((0..20).map(create)), Vec::from_iter((0..20).map(send))]
            {
                let begin = |request: &Vec<u8>| Connection::begin(server.address, request);
                for mut call in Vec::from_iter(requests.iter().map(begin)) {
                    call.reply().unwrap().ok();
                }
            }
            assert_eq!(sessions(&name, "true"), 2, "{settings}");
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn behind_a_pooler_it_listens_at_the_listen_url() {
        let (home, pooler) = (Home::new(), Pooler::start(cluster::shared(), ""));
        let direct = format!("{}?application_name=direct", cluster::shared().url());
        for settings in each_way(&home, 4, &direct) {
            wait_until("the last server has gone", || sessions("direct", "true") == 0);
            let server = serve(&home, &format!("{settings} --postgres {}", pooler.url()));
            Request::create_queue("q").to(server.address).ok();
            let mut poll = Connection::begin(server.address, &Request::receive("q", 20).bytes());
            wait_until_it_listens("direct");
            Request::send("q", "pooled").to(server.address).ok();
            assert_eq!(poll.reply().unwrap().json()["Messages"][0]["Body"], "pooled");
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn the_password_of_a_listen_url_is_never_shown() {
        let (home, database) = (Home::new(), cluster::shared());
        let postgres =
            format!("--postgres {} --postgres-schema {}", database.url(), cluster::new_schema());
        let url = |rest: &str| format!("postgres://guarded:s3cret@127.0.0.1:{rest}");
        for (url, other_settings, cause) in [
            (url(&format!("{}/postgres", database.port)), &*postgres, "authentication failed"),
            (url("1?sslmode=maybe"), &postgres, "sslmode"),
            (url("1"), "", "need --postgres"),
        ] {
            for settings in each_way(&home, 2, &url) {
                let line = format!("{settings} {other_settings} --log-level debug");
                let said = home.refuses(&line, cause);
                assert!(!said.contains("s3cret"), "{said}");
            }
        }
        let help = home.command(&format!("LANEQ_POSTGRES_LISTEN_URL={} --help", url("1"))).output();
        let help = String::from_utf8(help.unwrap().stdout).unwrap();
        assert!(help.contains("LANEQ_POSTGRES_LISTEN_URL") && !help.contains("s3cret"), "{help}");
    }
}
