//! The three calls of the workload, through the library and through HTTP.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use laneq::{Delivery, Message, Queue, ReceiveOptions};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::verifier::BenchMessage;
use crate::connection::Connection;

pub(super) const QUEUE: &str = "bench.fifo";
const QUEUE_URL: &str = "http://127.0.0.1:9324/000000000000/bench.fifo";
const ENTRY_IDS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
const HANDLE_CHARACTERS: usize = 83;

pub(super) trait Client: Send + 'static {
    const KEEPS_MESSAGES: bool = true;
    type Received: Send;

    fn send(&mut self, messages: Vec<BenchMessage>) -> impl Future<Output = Result<()>> + Send;
    /// Receives up to `max` messages, and waits up to a second for them if `waits` is set.
    fn receive(
        &mut self,
        max: usize,
        waits: bool,
    ) -> impl Future<Output = Result<Vec<Self::Received>>> + Send;
    fn delete(&mut self, messages: Vec<Self::Received>) -> impl Future<Output = Result<()>> + Send;
    fn body(message: &Self::Received) -> &[u8];
}

pub(super) struct Embedded(pub(super) Queue);

impl Client for Embedded {
    type Received = Delivery;

    async fn send(&mut self, messages: Vec<BenchMessage>) -> Result<()> {
        let message = |outgoing: BenchMessage| {
            Message::new(outgoing.body).group(outgoing.group).dedup_id(outgoing.id)
        };
        self.0.send_batch(messages.into_iter().map(message)).await?.all_ok()?;
        Ok(())
    }

    async fn receive(&mut self, max: usize, waits: bool) -> Result<Vec<Delivery>> {
        let options = ReceiveOptions::new().leading_run().wait(Duration::from_secs(waits.into()));
        Ok(self.0.receive_batch_with(max, options).await?)
    }

    async fn delete(&mut self, messages: Vec<Delivery>) -> Result<()> {
        Ok(self.0.ack_batch(messages).await?.all_ok().map(drop)?)
    }

    fn body(message: &Delivery) -> &[u8] {
        message.body()
    }
}

/// One connection, in the JSON protocol.
pub(super) struct Http(Connection);

/// The fields of all the requests and entries that the workload makes.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Fields {
    #[serde(skip_serializing_if = "str::is_empty")]
    queue_url: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    id: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    message_body: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    message_group_id: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    message_deduplication_id: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    receipt_handle: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_number_of_messages: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_time_seconds: Option<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entries: Vec<Fields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Reply {
    messages: Vec<Received>,
    failed: Vec<IgnoredAny>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Received {
    body: String,
    receipt_handle: String,
}

impl Http {
    pub(super) async fn connect(address: SocketAddr) -> Result<Self> {
        Connection::open(&address.ip().to_string(), address.port(), None).await.map(Self)
    }

    async fn call<R: DeserializeOwned>(
        &mut self,
        target: &'static str,
        fields: Fields,
    ) -> Result<R> {
        let request = hyper::Request::post("/")
            .header(HOST, HeaderValue::from_static("127.0.0.1"))
            .header(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.0"))
            .header("x-amz-target", HeaderValue::from_static(target))
            .body(serde_json::to_vec(&Fields { queue_url: QUEUE_URL, ..fields })?)?;
        self.0.ready().await?;
        let (status, body) = self.0.send(request).await?;
        ensure!(status.is_success(), "{target} got {}", String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }

    async fn call_for_each(
        &mut self,
        [single, batch]: [&'static str; 2],
        mut entries: Vec<Fields>,
    ) -> Result<()> {
        let reply: Reply = if entries.len() == 1 {
            self.call(single, entries.remove(0)).await?
        } else {
            entries.iter_mut().zip(ENTRY_IDS).for_each(|(entry, id)| entry.id = id);
            self.call(batch, Fields { entries, ..Fields::default() }).await?
        };
        ensure!(reply.failed.is_empty(), "{} entries of {batch} failed", reply.failed.len());
        Ok(())
    }
}

impl Client for Http {
    type Received = Received;

    async fn send(&mut self, messages: Vec<BenchMessage>) -> Result<()> {
        let entry = |BenchMessage { group, id, body }| Fields {
            message_body: body,
            message_group_id: group,
            message_deduplication_id: id,
            ..Fields::default()
        };
        let targets = ["AmazonSQS.SendMessage", "AmazonSQS.SendMessageBatch"];
        self.call_for_each(targets, messages.into_iter().map(entry).collect()).await
    }

    async fn receive(&mut self, max: usize, waits: bool) -> Result<Vec<Received>> {
        let (max_number_of_messages, wait_time_seconds) = (Some(max), Some(waits.into()));
        let fields = Fields { max_number_of_messages, wait_time_seconds, ..Fields::default() };
        Ok(self.call::<Reply>("AmazonSQS.ReceiveMessage", fields).await?.messages)
    }

    async fn delete(&mut self, messages: Vec<Received>) -> Result<()> {
        let entry =
            |Received { receipt_handle, .. }| Fields { receipt_handle, ..Fields::default() };
        let targets = ["AmazonSQS.DeleteMessage", "AmazonSQS.DeleteMessageBatch"];
        self.call_for_each(targets, messages.into_iter().map(entry).collect()).await
    }

    fn body(message: &Received) -> &[u8] {
        message.body.as_bytes()
    }
}

/// Makes the same requests as `Http`, with made-up receipt handles.
pub(super) struct NoOp(Http);

impl NoOp {
    pub(super) async fn connect(address: SocketAddr) -> Result<Self> {
        Http::connect(address).await.map(Self)
    }
}

impl Client for NoOp {
    const KEEPS_MESSAGES: bool = false;
    type Received = Received;

    async fn send(&mut self, messages: Vec<BenchMessage>) -> Result<()> {
        self.0.send(messages).await
    }

    async fn receive(&mut self, max: usize, waits: bool) -> Result<Vec<Received>> {
        self.0.receive(max, waits).await?;
        Ok(vec![
            Received { body: String::new(), receipt_handle: "A".repeat(HANDLE_CHARACTERS) };
            max
        ])
    }

    async fn delete(&mut self, messages: Vec<Received>) -> Result<()> {
        self.0.delete(messages).await
    }

    fn body(message: &Received) -> &[u8] {
        Http::body(message)
    }
}
