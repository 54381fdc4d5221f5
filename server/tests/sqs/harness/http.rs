//! As little of HTTP/1.1 as the cases need. It blocks, which keeps them quick to compile.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// Real time, which only a case that hangs ever uses up.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn post(&mut self, path: &str, headers: &BTreeMap<&str, String>, body: &str) {
        let headers = String::from_iter(headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")));
        let length = body.len();
        let request =
            format!("POST {path} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
    }

    pub fn response(&mut self) -> Response {
        let mut lines = self.0.by_ref().lines().map(|line| line.expect("a reply"));
        let status = lines.next().expect("a reply")["HTTP/1.1 ".len()..][..3].parse().unwrap();
        let headers = BTreeMap::from_iter(lines.map_while(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        }));
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Response { status, headers, body: String::from_utf8(body).unwrap() }
    }

    pub fn has_response(&self) -> bool {
        let stream = self.0.get_ref();
        stream.set_nonblocking(true).unwrap();
        let has_one = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        has_one
    }
}
