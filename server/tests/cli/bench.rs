//! `laneq bench`.

use crate::harness::Cli;

const BRIEFLY: &str = "bench --connections 2 --seconds 0.05 --rounds 1";

#[test]
fn only_its_own_flag_gives_it_a_database() {
    let cli = Cli::with(vec![("LANEQ_POSTGRES", "postgres://127.0.0.1:1".into())]);
    let table = cli.ok(BRIEFLY);
    assert!(table.contains("server-disk") && !table.contains("postgres"), "{table}");
    cli.fails(&format!("{BRIEFLY} --only engine,server-postgres"), 2, "--postgres");
}

#[cfg(unix)]
mod postgres {
    use super::{BRIEFLY, Cli};

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn it_measures_on_a_database_and_leaves_no_queue_there() {
        let (cli, url) = (Cli::with(Vec::new()), crate::cluster::shared().url());
        let schema = format!("--postgres {url} --postgres-schema laneq_bench");
        // This is what a run that was killed leaves behind.
        cli.ok(&format!("create bench.fifo {schema}"));
        cli.ok(&format!("send bench.fifo stale --group 0 {schema}"));

        let table = cli.ok(&format!("{BRIEFLY} --batch 3 --postgres {url}"));
        let row = table.lines().find(|row| row.starts_with("server-postgres"));
        assert!(row.is_some_and(|row| row.ends_with("% of engine-postgres")), "{table}");
        let queues = cli.ok(&format!("queues {schema}"));
        assert!(!queues.contains("bench.fifo"), "{queues}");
    }
}
