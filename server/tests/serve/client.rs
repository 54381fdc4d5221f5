//! A blocking HTTP client that sends exactly the bytes that it is told to.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// How long a test waits for what should happen at once.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Request {
    pub method: &'static str,
    pub uri: String,
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn get(uri: &str) -> Self {
        let headers = [("host", "localhost".into())].into();
        Self { method: "GET", uri: uri.into(), headers, body: Vec::new() }
    }

    pub fn post(body: impl Into<Vec<u8>>) -> Self {
        Self { method: "POST", ..Self::get("/") }.body(body)
    }

    pub fn json(action: &str, input: Value) -> Self {
        let request = Self::post(input.to_string());
        let request = request.header("content-type", "application/x-amz-json-1.0");
        request.header("x-amz-target", format!("AmazonSQS.{action}"))
    }

    pub fn query(pairs: &[(&str, &str)]) -> Self {
        let pair = |(name, value): &(&str, &str)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        Self::post(Vec::from_iter(pairs.iter().map(pair)).join("&"))
    }

    pub fn list_queues() -> Self {
        Self::json("ListQueues", json!({}))
    }

    pub fn create_queue(name: &str) -> Self {
        Self::json("CreateQueue", json!({ "QueueName": name }))
    }

    pub fn send(queue: &str, body: &str) -> Self {
        Self::json("SendMessage", json!({ "QueueUrl": queue, "MessageBody": body }))
    }

    pub fn receive(queue: &str, wait_seconds: u64) -> Self {
        let input = json!({ "QueueUrl": queue, "WaitTimeSeconds": wait_seconds, "AttributeNames": ["All"] });
        Self::json("ReceiveMessage", input)
    }

    pub fn attributes(queue: &str) -> Self {
        Self::json("GetQueueAttributes", json!({ "QueueUrl": queue, "AttributeNames": ["All"] }))
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.insert(name, value.to_string());
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut headers = self.headers.clone();
        if !headers.contains_key("transfer-encoding") {
            headers.entry("content-length").or_insert(self.body.len().to_string());
        }
        let headers = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let (method, uri, headers) = (self.method, &self.uri, String::from_iter(headers));
        [format!("{method} {uri} HTTP/1.1\r\n{headers}\r\n").as_bytes(), &self.body].concat()
    }

    /// On a connection of its own.
    #[track_caller]
    pub fn to(&self, address: SocketAddr) -> Reply {
        Connection::open(address).unwrap().call(self).unwrap()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.body);
        &self.body
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// The status and the code, after a check that it has all the parts of an SQS error.
    #[track_caller]
    pub fn refusal(&self) -> (u16, &str) {
        let error = self.headers.get("x-amzn-query-error");
        let (code, party) = error.unwrap_or_else(|| panic!("{self:?}")).split_once(';').unwrap();
        assert_eq!(party, if self.status < 500 { "Sender" } else { "Receiver" });
        let id = &self.headers["x-amzn-requestid"];
        if self.headers["content-type"] == "application/x-amz-json-1.0" {
            let body: Value = serde_json::from_str(&self.body).unwrap();
            assert!(body["__type"].is_string() && body["message"].is_string(), "{body}");
        } else {
            let start = format!("<Error><Type>{party}</Type><Code>{code}</Code><Message>");
            let end = format!("<Detail/></Error><RequestId>{id}</RequestId></ErrorResponse>");
            assert!(self.body.contains(&start) && self.body.ends_with(&end), "{}", self.body);
        }
        (self.status, code)
    }
}

pub struct Connection<S = TcpStream>(pub BufReader<S>);

pub fn socket(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(WAIT_TIMEOUT))?;
    socket.set_write_timeout(Some(WAIT_TIMEOUT))?;
    Ok(socket)
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        socket(address).map(BufReader::new).map(Self)
    }

    /// One on which these bytes have been sent.
    #[track_caller]
    pub fn begin(address: SocketAddr, bytes: &[u8]) -> Self {
        let mut connection = Self::open(address).unwrap();
        connection.write(bytes).unwrap();
        connection
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn call(&mut self, request: &Request) -> io::Result<Reply> {
        self.write(&request.bytes())?;
        self.reply()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let status = self.line()?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = self.line()?.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        self.0.read_exact(&mut body)?;
        Ok(Reply { status, headers, body: String::from_utf8(body).unwrap() })
    }

    /// What comes until the server closes.
    #[track_caller]
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}
