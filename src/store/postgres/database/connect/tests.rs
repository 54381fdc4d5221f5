//! Sessions and refusals, against a server that plays a script. The suite `postgres` has real ones.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::settings::Environment;
use super::{Address, Refusal, Session};
use crate::error::Error;

const PROCESS: i32 = 7;

struct Server(TcpStream);

impl Server {
    /// Runs `script` once one client has sent its startup message.
    fn start<T: Send + 'static>(
        script: impl FnOnce(Self) -> T + Send + 'static,
    ) -> (u16, JoinHandle<T>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let serve = move || {
            let mut server = Self(listener.accept().unwrap().0);
            server.0.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            server.skip_body();
            script(server)
        };
        (port, thread::spawn(serve))
    }

    fn skip_body(&mut self) {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).unwrap();
        self.0.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize - 4]).unwrap();
    }

    fn receive(&mut self) -> Option<char> {
        let mut kind = [0];
        let has_message = self.0.read(&mut kind).unwrap() == 1;
        has_message.then(|| self.skip_body()).map(|()| kind[0].into())
    }

    /// The kinds of all the messages that come before the client closes the socket.
    fn rest(mut self) -> String {
        std::iter::from_fn(|| self.receive()).collect()
    }

    fn send(&mut self, kind: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.0.write_all(&[&[kind][..], &length, &body].concat()).unwrap();
    }

    fn admit(mut self, announced_process: i32) -> Self {
        self.send(b'R', &[&[0; 4]]);
        self.send(b'K', &[&announced_process.to_be_bytes(), &[0; 4]]);
        self.send(b'Z', &[b"I"]);
        assert_eq!(self.receive(), Some('Q'));
        self.send(b'T', &[&[0, 2], &[0; 19], &[0; 19]]);
        self.send(b'D', &[&[0, 2, 0, 0, 0, 1], PROCESS.to_string().as_bytes(), b"\0\0\0\x03off"]);
        self.send(b'Z', &[b"I"]);
        self
    }

    fn refuse(mut self, code: &str, message: &str) {
        self.send(b'E', &[format!("SFATAL\0C{code}\0M{message}\0\0").as_bytes()]);
    }
}

async fn connect(ports: &[u16], parameters: &str) -> Result<Session, Refusal> {
    let hosts = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}"))).join(",");
    let url = format!("postgres://u@{hosts}?sslmode=disable&{parameters}");
    Address::parse_in(&url, Environment(&|_| None)).unwrap().connect().await
}

async fn session(port: u16, parameters: &str) -> Session {
    connect(&[port], parameters).await.map_err(|refusal| refusal.error).unwrap()
}

async fn refusal(errors: &[(&'static str, &'static str)]) -> Refusal {
    let start = |&(code, text)| Server::start(move |server| server.refuse(code, text)).0;
    connect(&Vec::from_iter(errors.iter().map(start)), "").await.err().unwrap()
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Address, Session)>();
};

#[tokio::test]
async fn a_pooler_is_known_by_the_process_that_it_announces_or_by_the_url() {
    for (process, parameters, is_pooled) in
        [(PROCESS, "", false), (-PROCESS, "", true), (PROCESS, "pgbouncer=true", true)]
    {
        let (port, _) = Server::start(move |server| server.admit(process).rest());
        let session = session(port, parameters).await;
        assert_eq!((session.is_pooled, &*session.host), (is_pooled, &*format!("127.0.0.1:{port}")));
    }
}

#[test]
fn an_idle_session_says_goodbye_even_if_its_runtime_stops_at_once() {
    let (port, server) = Server::start(|server| server.admit(PROCESS).rest());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    drop(runtime.block_on(session(port, "")));
    drop(runtime);
    assert_eq!(server.join().unwrap(), "X");
}

#[tokio::test]
async fn a_silent_server_is_noticed_and_dropping_the_session_closes_the_socket() {
    let (port, server) = Server::start(|server| server.admit(PROCESS).rest());
    let (session, limit, start) =
        (session(port, "").await, Duration::from_millis(80), Instant::now());
    assert!(session.unless_silent(limit, session.client.simple_query("")).await.is_none());
    assert!(start.elapsed() >= limit);
    drop(session);
    let heard = tokio::task::spawn_blocking(|| server.join().unwrap());
    assert_eq!(heard.await.unwrap(), "Q");
}

#[tokio::test]
async fn slow_work_goes_on_while_bytes_arrive_and_notifications_end_with_the_connection() {
    let (port, _) = Server::start(|server| {
        let mut server = server.admit(PROCESS);
        for _ in 0..60 {
            thread::sleep(Duration::from_millis(20));
            server.send(b'A', &[&[0; 4], b"channel\0.\0"]);
        }
    });
    let mut session = session(port, "").await;
    let empty = tokio::sync::mpsc::unbounded_channel().1;
    let mut notifications = std::mem::replace(&mut session.notifications, empty);
    let all = async {
        let mut all = String::new();
        while let Some(payload) = notifications.recv().await {
            all += &payload;
        }
        all
    };
    assert_eq!(session.unless_silent(Duration::from_millis(800), all).await, Some(".".repeat(60)));
}

#[tokio::test]
async fn a_poolers_errors_are_told_apart_by_their_words() {
    for (code, text, is_outage, is_full) in [
        ("53300", "sorry, too many clients already", true, true),
        ("08P01", "no more connections allowed (max_client_conn)", true, true),
        ("08P01", "client connections exceeded (max_db_client_connections)", true, true),
        ("XX000", "Max client connections reached", true, true),
        ("XX000", "(EMAXCONN) max client connections reached, limit: 200", true, true),
        ("XX000", "MaxClientsInSessionMode: max clients reached", true, true),
        ("XX000", "(EMAXCONNSESSION) max clients reached in session mode", true, true),
        (
            "08P01",
            "server login has been failing, try again later (server_login_retry)",
            true,
            false,
        ),
        ("57P03", "the database system is starting up\u{1b}", true, false),
        ("XX000", "Tenant or user not found\n", false, false),
    ] {
        let refusal = refusal(&[(code, text)]).await;
        assert_eq!((refusal.error.is_outage(), refusal.is_full), (is_outage, is_full), "{text}");
        assert!(!refusal.error.to_string().contains(char::is_control), "{text}");
    }
}

#[tokio::test]
async fn one_host_that_may_recover_is_a_reason_to_try_again_unless_the_password_is_wrong() {
    let (starting, barred) = (("57P03", "starting up"), ("28000", "no pg_hba.conf entry"));
    assert!(matches!(refusal(&[barred, starting]).await.error, Error::Unavailable { .. }));
    assert!(matches!(refusal(&[barred, barred]).await.error, Error::Database { .. }));
    assert!(matches!(refusal(&[starting, ("28P01", "")]).await.error, Error::Database { .. }));
    assert!(refusal(&[("53300", ""), barred]).await.is_full);
}
