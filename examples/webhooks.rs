//! A webhook service for several customers, against a flaky endpoint on this machine.
//!
//! ```sh
//! cargo run --example webhooks
//! ```
//!
//! Each customer is a tenant, and each of its URLs a group. The example checks its own outcome.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use laneq::{
    Backoff, Broker, Failure, Job, Message, MessageQuery, Queue, QueueConfig, Status, TenantConfig,
    Worker,
};

const MOMENT: Duration = Duration::from_millis(20);
const HOUR: Duration = Duration::from_secs(3600);

/// What the endpoint has seen.
#[derive(Default)]
struct Endpoint {
    /// The URL and the event of each request that succeeded.
    delivered: Vec<(String, String)>,
    requests: u32,
    is_mended: bool,
    open_for_bulk: u32,
    most_open_for_bulk: u32,
}

type Shared = Arc<Mutex<Endpoint>>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (address, endpoint) = start_endpoint()?;
    let queue = Broker::memory().create_queue("webhooks", QueueConfig::fifo()).await?;
    queue.set_tenant("bulk", TenantConfig::new().max_in_flight(2)).await?;

    // One customer floods the queue before the others send anything.
    for number in 0..300 {
        queue.send(event("bulk", &format!("hook-{}", number % 100), number / 100)).await?;
    }
    queue
        .send(event("shop", "orders", "reminder").enqueue_at(SystemTime::now() + 10 * MOMENT))
        .await?;
    for name in ["created", "paid"] {
        queue.send(event("shop", "orders", name)).await?;
    }
    for name in ["first", "by-mistake", "last"] {
        queue.send(event("clinic", "down", name).dedup_id(name)).await?;
    }
    queue.send(event("clinic", "down", "login-code").expires_after(MOMENT)).await?;
    for stock in [9, 8, 7] {
        queue.send(event("shop", "stock", stock).supersede()).await?;
    }
    queue.close().await?;

    let worker = Worker::new(queue.clone(), move |job| deliver(job, address));
    let worker = worker.concurrency(8).backoff(Backoff::new(MOMENT / 10, MOMENT));
    let (report, ()) = tokio::try_join!(worker.run_until_drained(), support(&queue, &endpoint))?;
    println!("Delivered {} events, after {} failed attempts.", report.succeeded, report.failed);
    check(&endpoint.lock().unwrap());
    Ok(())
}

fn event(customer: &str, hook: &str, name: impl ToString) -> Message {
    Message::new(name.to_string()).group(format!("/{customer}/{hook}")).tenant(customer)
}

async fn deliver(job: Job, address: SocketAddr) -> Result<(), Failure> {
    let (url, event) = (job.group().to_owned(), String::from_utf8_lossy(job.body()).into_owned());
    match tokio::task::spawn_blocking(move || post(address, &url, &event)).await??.as_str() {
        "200" => Ok(()),
        "503" => Err(Failure::new("503: closed for an hour").after(HOUR)),
        other => Err(Failure::new(other)),
    }
}

/// The clinic asks where its event is, withdraws another, and mends its endpoint.
async fn support(queue: &Queue, endpoint: &Shared) -> laneq::Result<()> {
    let named = |name| MessageQuery::dedup_id(name).group("/clinic/down");
    while queue.status(named("first")).await?.status != Status::BackingOff {
        tokio::time::sleep(MOMENT).await;
    }
    let (first, last) = (queue.status(named("first")).await?, queue.status(named("last")).await?);
    println!("The first event is {}: {}.", first.status, first.last_error.unwrap_or_default());
    println!("The last is {}, with {} ahead of it.", last.status, last.ahead);
    assert!(queue.cancel(named("by-mistake")).await?);
    tokio::time::sleep(2 * MOMENT).await;
    endpoint.lock().unwrap().is_mended = true;
    assert!(queue.retry_now("/clinic/down").await?);
    Ok(())
}

fn check(endpoint: &Endpoint) {
    let mut by_url = BTreeMap::<&str, Vec<&str>>::new();
    for (url, event) in &endpoint.delivered {
        by_url.entry(url).or_default().push(event);
    }
    assert_eq!(by_url.remove("/shop/orders").unwrap(), ["created", "paid", "reminder"]);
    assert_eq!(by_url.remove("/shop/stock").unwrap(), ["7"]);
    assert_eq!(by_url.remove("/clinic/down").unwrap(), ["first", "last"]);
    assert!(by_url.len() == 100 && by_url.values().all(|events| events == &["0", "1", "2"]));
    assert!(endpoint.most_open_for_bulk <= 2);
    let place = endpoint.delivered.iter().position(|(_, event)| event == "paid").unwrap();
    assert!(place < 150, "the shop waited for the flood");
    println!(
        "Each URL got its events once and in order. The shop's were done after {place} others."
    );
}

/// Returns the status code.
fn post(address: SocketAddr, url: &str, event: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("POST {url}?{event} HTTP/1.0\r\n\r\n").as_bytes())?;
    Ok(io::read_to_string(stream)?.split(' ').nth(1).unwrap_or("no answer").to_owned())
}

fn start_endpoint() -> io::Result<(SocketAddr, Shared)> {
    let (listener, endpoint) = (TcpListener::bind("127.0.0.1:0")?, Shared::default());
    let (address, shared) = (listener.local_addr()?, endpoint.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = shared.clone();
            std::thread::spawn(move || answer(&stream, &shared));
        }
    });
    Ok((address, endpoint))
}

/// Fails every fifth request, and all of the clinic's until that is mended.
fn answer(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
    let target = request.split(' ').nth(1).and_then(|target| target.split_once('?'));
    let (url, event) = target.ok_or(io::ErrorKind::InvalidData)?;
    let is_bulk = u32::from(url.starts_with("/bulk/"));
    shared.lock().unwrap().open_for_bulk += is_bulk;
    std::thread::sleep(MOMENT / 10);

    let mut endpoint = shared.lock().unwrap();
    endpoint.most_open_for_bulk = endpoint.most_open_for_bulk.max(endpoint.open_for_bulk);
    (endpoint.open_for_bulk, endpoint.requests) =
        (endpoint.open_for_bulk - is_bulk, endpoint.requests + 1);
    let status = if url == "/clinic/down" && !endpoint.is_mended {
        503
    } else if endpoint.requests.is_multiple_of(5) {
        500
    } else {
        endpoint.delivered.push((url.to_owned(), event.to_owned()));
        200
    };
    write!(stream, "HTTP/1.0 {status} \r\n\r\n")
}
