//! What a web page can make a browser send, and what real clients send that looks like it.

use laneq_server::Server;
use serde_json::json;

use crate::client::Request;
use crate::servers::Embedded;

const DENIED: (u16, &str) = (403, "AccessDenied");

fn delete_by_get() -> Request {
    Request::get("/?Action=DeleteQueue&QueueUrl=q")
}

#[test]
fn a_page_cannot_drive_the_server() {
    let server = Embedded::start(Server::new());
    let form = || Request::post("Action=DeleteQueue&QueueUrl=q");
    let preflight = Request { method: "OPTIONS", ..Request::get("/") };
    let rebound = |request: Request| request.header("host", "page.example:9324");
    for (case, request) in [
        ("form", form().header("origin", "https://page.example")),
        ("sandboxed frame", form().header("origin", "null")),
        ("another local port", form().header("origin", "http://localhost:3000")),
        ("preflight", preflight.header("origin", "https://page.example")),
        ("image", delete_by_get().header("sec-fetch-site", "cross-site")),
        ("link in a mail", delete_by_get().header("sec-fetch-site", "none")),
        ("image without fetch metadata", delete_by_get().header("user-agent", "Mozilla/5.0")),
        ("rebound POST", rebound(form()).header("origin", "http://page.example:9324")),
        ("rebound GET", rebound(delete_by_get())),
        ("rebound, like an address", delete_by_get().header("host", "127.0.0.1.page.example")),
        ("rebound, like localhost", delete_by_get().header("host", "localhost.page.example")),
        ("rebound, not a valid host", delete_by_get().header("host", "a{b.page.example")),
    ] {
        let reply = request.to(server.address);
        assert_eq!(reply.refusal(), DENIED, "{case}");
        assert!(!reply.headers.keys().any(|name| name.starts_with("access-control")), "{case}");
    }
    Request::attributes("q").to(server.address).ok();
}

#[test]
fn a_page_is_refused_even_with_a_key() {
    let server = Embedded::start(Server::new().access_key("id", "secret"));
    let request = Request::list_queues().signed("id", "secret").header("origin", "null");
    assert_eq!(request.to(server.address).refusal(), DENIED);
    let by_name = Request::get("/?Action=ListQueues").header("host", "sqs.example");
    by_name.signed("id", "secret").to(server.address).ok();
}

#[test]
fn clients_get_in_under_any_local_name() {
    let server = Embedded::start(Server::new());
    for host in ["localhost:1", "LOCALHOST.", "Sqs.Localhost", "127.0.0.1:1", "[::1]:1", "sqs"] {
        Request::get("/?Action=ListQueues").header("host", host).to(server.address).ok();
    }
    // Node's `fetch` sends this one.
    Request::list_queues().header("sec-fetch-mode", "cors").to(server.address).ok();
}

#[test]
fn queue_urls_have_the_host_that_the_client_called() {
    let server = Embedded::start(Server::new());
    let urls = |request: Request| request.to(server.address).json()["QueueUrls"].take();
    let mapped = || Request::list_queues().header("host", "sqs.example:4100");
    assert_eq!(urls(mapped()), json!(["http://sqs.example:4100/000000000000/q"]));
    let behind_a_proxy = mapped().header("x-forwarded-proto", "https");
    assert_eq!(urls(behind_a_proxy), json!(["https://sqs.example:4100/000000000000/q"]));

    let own = json!([format!("{}/000000000000/q", server.running.url())]);
    for host in ["", "a/b", "user@host", "<b>", &"h".repeat(300)] {
        assert_eq!(urls(Request::list_queues().header("host", host)), own, "{host}");
    }
}
