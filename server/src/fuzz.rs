//! The driver of the `request` fuzz target, which the tests also run on seeded input.
//!
//! An input is a few requests to one server, as text. `server/tests/seeds` has examples.
//!
//! ```text
//! METHOD URI
//! header: value
//!
//! body
//! ---
//! ```

use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use laneq::{Broker, ManualClock};
use quick_xml::events::Event;
use tokio::runtime::{Builder, Runtime};

use crate::admin::Admin;
use crate::http::{self, Origins, Policy, QUERY_ERROR, REQUEST_ID, Router, refusal};
use crate::request::sigv4::{self, Signature};
use crate::request::{AccessKeys, Response, header};
use crate::server::Server;
use crate::sqs::{Service, TextMap};
use crate::wire::Protocol;

const REQUESTS: usize = 16;
/// An error response can quote the request, but must not grow with it.
const REFUSAL_BYTES: usize = 5000;
/// When the seeds were signed.
const NEW_YEAR: Duration = Duration::from_secs(1_767_225_600);

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
}

/// Panics unless each SQS request gets a well-formed answer, and returns its action or error code.
pub fn run(input: &[u8]) -> Vec<String> {
    RUNTIME.with(|runtime| runtime.block_on(run_requests(input)))
}

async fn run_requests(input: &[u8]) -> Vec<String> {
    let lines = Vec::from_iter(input.split(|&byte| byte == b'\n'));
    let (mut router, mut outcomes) = (None, Vec::new());
    for (head, body) in lines.split(|line| line == b"---").take(REQUESTS).filter_map(parse) {
        // These routes answer in shapes of their own, whatever action the request names.
        if http::is_health_check(&head) || http::is_for_admin(&head) {
            continue;
        }
        outcomes.extend(check_signature(&head, &body).await);
        let protocol = Protocol::of(&head);
        let (action, response) = match protocol.decode(&head, &body) {
            // Most input ends here, and is many times faster without a server.
            Err(fault) => ("", refusal(protocol, &fault, "id")),
            Ok(decoded) => {
                let router = match &router {
                    Some(router) => router,
                    None => router.insert(start().await),
                };
                let request = hyper::Request::from_parts(head, Full::new(Bytes::from(body)));
                (decoded.action(), router.respond(request).await)
            }
        };
        outcomes.push(check(response).await.unwrap_or(action.into()));
    }
    if let Some(router) = router {
        router.service.tasks.close();
        router.service.tasks.wait().await;
    }
    outcomes
}

/// Returns `None` for a request that hyper would reject.
fn parse(lines: &[&[u8]]) -> Option<(Parts, Vec<u8>)> {
    let mut parts = lines.splitn(2, |line| line.is_empty());
    let (first, headers) = parts.next()?.split_first()?;
    let (method, uri) = str::from_utf8(first).ok()?.split_once(' ')?;
    let mut request = hyper::Request::builder().method(method).uri(uri);
    for line in headers {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        request = request.header(parts.next()?, parts.next()?.trim_ascii());
    }
    let body = parts.next().unwrap_or_default().join(&b'\n').trim_ascii_end().to_vec();
    Some((request.body(()).ok()?.into_parts().0, body))
}

async fn start() -> Router {
    let broker = Broker::builder().clock(ManualClock::new()).seed(1).memory();
    let queues = ["q", "q.fifo"].map(|name| (name.to_owned(), TextMap::new()));
    let service = Service::start(broker.clone(), Server::new().settings, &queues).await.unwrap();
    // A service that is stopping answers long polls at once.
    service.stopping.cancel();
    let address = (Ipv4Addr::LOCALHOST, 9324).into();
    let policy = Policy {
        keys: AccessKeys::default(),
        origins: Origins::default(),
        request_timeout: Duration::from_secs(60),
        idle_timeout: Duration::from_secs(60),
    };
    Router::new(service, Admin::new(broker).allow_anonymous(), address, false, policy)
}

/// Returns the outcome on a server that has keys, if the request may carry a signature.
async fn check_signature(head: &Parts, body: &[u8]) -> Option<String> {
    header(head, &hyper::header::AUTHORIZATION).or(head.uri.query())?;
    let keys = AccessKeys(vec![("id".into(), "secret".into())]);
    let found =
        Signature::find(sigv4::Service::Sqs, &keys, head, || SystemTime::UNIX_EPOCH + NEW_YEAR);
    match found.and_then(|signature| signature.unwrap().verify(head, body)) {
        Ok(()) => Some("signed".into()),
        Err(fault) => check(refusal(Protocol::of(head), &fault, "id")).await,
    }
}

/// Asserts that the response is well formed, and returns its error code if it has one.
async fn check(response: Response) -> Option<String> {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await.map(|body| body.to_bytes());
    let text = str::from_utf8(&body).unwrap();
    assert!(!head.status.is_server_error() && head.headers.contains_key(REQUEST_ID), "{text}");
    if head.headers[CONTENT_TYPE] == Protocol::Query.content_type() {
        assert_is_xml(text);
    } else {
        assert!(serde_json::from_str::<serde_json::Value>(text).unwrap().is_object(), "{text}");
    }
    let code = head.headers.get(QUERY_ERROR).map(|code| code.to_str().unwrap());
    assert_eq!(code.is_none(), head.status.is_success(), "{text}");
    assert!(code.is_none() || text.len() <= REFUSAL_BYTES, "{text}");
    code.map(|code| code.strip_suffix(";Sender").unwrap().to_owned())
}

fn assert_is_xml(text: &str) {
    // A parser would refuse these, or turn a carriage return into a line feed.
    let is_unsafe = |c| !matches!(c, '\t' | '\n' | ' '..='\u{FFFD}' | '\u{10000}'..);
    assert!(!text.contains(is_unsafe), "{text:?}");
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0);
    loop {
        match reader.read_event().unwrap() {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Decl(_) | Event::Empty(_) | Event::Text(_) | Event::GeneralRef(_) => {}
            Event::Eof => return assert_eq!(depth, 0, "{text}"),
            markup => panic!("{markup:?} in {text}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use super::run;

    const AWKWARD: [&str; 16] = [
        "\\u0000",
        "\\ud800",
        "\\uffff",
        "\\r",
        "%00",
        "%FF",
        "%0D",
        "%3C!--",
        "%26",
        ".",
        ".1",
        "&",
        "[",
        "null",
        "-1",
        "99999999999999999999",
    ];

    fn seeds() -> Vec<Vec<u8>> {
        let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/seeds")).unwrap();
        let paths = BTreeSet::from_iter(files.map(|file| file.unwrap().path()));
        paths.iter().map(|path| fs::read(path).unwrap()).collect()
    }

    fn mutate(input: &mut Vec<u8>, random: &mut fastrand::Rng) {
        let start = random.usize(..=input.len());
        let end = input.len().min(start + random.usize(..8));
        match random.u8(..4) {
            0 => _ = input.drain(start..end),
            1 => input.insert(start, random.u8(..)),
            2 => _ = input.splice(start..start, input[start..end].repeat(300)),
            _ => _ = input.splice(start..start, random.choice(AWKWARD).unwrap().bytes()),
        }
    }

    #[test]
    fn only_requests_that_reach_sqs_are_held_to_its_rules() {
        for (path, is_sqs) in [("/health", false), ("/api/v1/q", false), ("/metrics", true)] {
            let request = format!("GET {path}?Action=GetQueueUrl&QueueName=q\nhost: localhost");
            let last = run(request.as_bytes()).pop();
            assert_eq!(last.as_deref(), is_sqs.then_some("GetQueueUrl"), "{path}");
        }
    }

    #[test]
    fn mutated_requests_get_well_formed_answers() {
        let (seeds, mut reached) = (seeds(), BTreeSet::new());
        for case in 0..4000 {
            let mut random = fastrand::Rng::with_seed(case);
            let mut input = random.choice(&seeds).unwrap().clone();
            (0..random.u8(..6)).for_each(|_| mutate(&mut input, &mut random));
            let outcomes = std::panic::catch_unwind(|| run(&input));
            reached.extend(outcomes.unwrap_or_else(|_| panic!("input: {}", input.escape_ascii())));
        }
        let expected = "signed SignatureDoesNotMatch IncompleteSignature MalformedInput \
            InvalidAction MissingAction InvalidParameterValue InvalidMessageContents CreateQueue \
            SendMessageBatch ReceiveMessage GetQueueAttributes ListQueueTags StartMessageMoveTask";
        for outcome in expected.split(' ') {
            assert!(reached.contains(outcome), "no case reached {outcome}: {reached:?}");
        }
    }
}
