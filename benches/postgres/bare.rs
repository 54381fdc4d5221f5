//! The usual table queue: `SKIP LOCKED` and a lease, with no groups and no deduplication.

use laneq::tokio_postgres::{self, Client, NoTls, Statement};

/// It is vacuumed as eagerly as laneq's busiest table.
const TABLE: &str = "
    CREATE TABLE jobs (
        id bigserial PRIMARY KEY,
        visible_at timestamptz NOT NULL DEFAULT now(),
        body bytea NOT NULL
    ) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0)";

/// One connection, with its statements prepared.
pub struct Bare {
    client: Client,
    send: Statement,
    receive: Statement,
    ack: Statement,
}

pub fn table_in(schema: &str) -> String {
    format!("CREATE SCHEMA {schema}; SET search_path = {schema}; {TABLE}")
}

impl Bare {
    pub async fn connect(url: &str, schema: &str) -> Self {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        // As on laneq's connections, or a plan made for the empty table would scan it.
        let session = format!(
            "SET search_path = {schema}; SET enable_seqscan = off; SET enable_bitmapscan = off;
             SET jit = off; SET plan_cache_mode = force_generic_plan"
        );
        client.batch_execute(&session).await.unwrap();
        let prepare = async |sql| client.prepare(sql).await.unwrap();
        let send = prepare("INSERT INTO jobs (body) SELECT unnest($1::bytea[])").await;
        let receive = prepare(
            "UPDATE jobs SET visible_at = now() + interval '30 seconds'
             WHERE id = ANY (ARRAY (SELECT id FROM jobs WHERE visible_at <= now()
                                    ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED))
             RETURNING id, body",
        )
        .await;
        let ack = prepare("DELETE FROM jobs WHERE id = ANY ($1)").await;
        Self { client, send, receive, ack }
    }

    pub async fn send(&self, bodies: &[&[u8]]) {
        self.client.execute(&self.send, &[&bodies]).await.unwrap();
    }

    /// Receives up to `max` messages, acks them, and returns how many there were.
    pub async fn take(&self, max: usize) -> usize {
        let rows = self.client.query(&self.receive, &[&(max as i64)]).await.unwrap();
        let ids = Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0)));
        if !ids.is_empty() {
            assert_eq!(self.client.execute(&self.ack, &[&ids]).await.unwrap(), ids.len() as u64);
        }
        ids.len()
    }
}
