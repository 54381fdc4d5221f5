//! Who a mounted router serves, and what the command shows of its key.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use laneq::Broker;
use laneq_server::Admin;
use tokio::runtime::Runtime;

use crate::harness::Cli;

const SECRET: &str = "hunter2";

/// The router is at `/ops/laneq` for as long as the runtime lasts.
fn mount(admin: Admin) -> (Runtime, SocketAddr) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let router = axum::Router::new().nest_service("/ops/laneq", admin);
    runtime.spawn(axum::serve(listener, router).into_future());
    (runtime, address)
}

fn calling(address: SocketAddr) -> Cli {
    Cli::with(vec![("LANEQ_SERVER", format!("http://{address}/ops/laneq"))])
}

fn status_of(request: &str, address: SocketAddr) -> String {
    let (mut connection, mut line) = (TcpStream::connect(address).unwrap(), [0; 12]);
    connection.write_all(request.as_bytes()).unwrap();
    connection.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into_owned()
}

#[test]
fn a_router_serves_nobody_until_it_has_a_key_or_is_told_to() {
    let admin = Admin::new(Broker::memory());
    let (_runtime, address) = mount(admin.clone());
    for line in ["create jobs", "create jobs --access-key ops:guess"] {
        calling(address).fails(line, 6, "call Admin::access_key, or Admin::allow_anonymous");
    }
    for page in ["", "/metrics"] {
        let request = format!("GET /ops/laneq{page} HTTP/1.1\r\nhost: localhost\r\n\r\n");
        assert_eq!(status_of(&request, address), "403");
    }
    let (_runtime, address) = mount(admin.allow_anonymous());
    assert!(calling(address).ok("queues").starts_with("There are no queues"));
}

#[test]
fn a_mounted_router_takes_a_signature_by_any_of_its_keys() {
    let admin = Admin::new(Broker::memory()).allow_anonymous().access_key("unset", "");
    let (_runtime, address) = mount(admin.access_key("ops", "old").access_key("ops", SECRET));
    let cli = calling(address);
    for flag in ["", "--access-key ops:wrong", "--access-key other:old", "--access-key unset:"] {
        cli.fails(&format!("queues {flag}"), 6, "missing or wrong");
    }
    cli.fails("queues --access-key 'o/s:old'", 2, "use an ID of printable ASCII");
    cli.ok("create jobs --access-key ops:old");
    cli.ok(&format!("stats jobs --access-key ops:{SECRET}"));
}

#[test]
fn the_secret_is_never_sent_and_a_signature_fits_one_request() {
    let eavesdropper = TcpListener::bind("127.0.0.1:0").unwrap();
    let cli = calling(eavesdropper.local_addr().unwrap());
    let overheard = thread::spawn(move || {
        let (mut connection, mut request) = (eavesdropper.accept().unwrap().0, Vec::new());
        while !request.ends_with(b"}") {
            let mut byte = [0];
            connection.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        connection.shutdown(Shutdown::Both).unwrap();
        String::from_utf8(request).unwrap()
    });
    cli.run(&format!("pause jobs --access-key ops:{SECRET}"));
    let request = overheard.join().unwrap();
    let basic = BASE64_STANDARD.encode(format!("ops:{SECRET}"));
    assert!(!request.contains(SECRET) && !request.contains(&basic), "{request}");

    let (_runtime, address) = mount(Admin::new(Broker::memory()).access_key("ops", SECRET));
    calling(address).ok(&format!("create jobs --access-key ops:{SECRET}"));
    for (from, to) in [("jobs", "mail"), ("/pause", "/resume"), ("/laneq/aws4", "/sqs/aws4")] {
        assert_eq!(status_of(&request.replace(from, to), address), "401", "{to}");
    }
    assert_eq!(status_of(&request, address), "200");
}
