//! An SQS client that speaks either protocol.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::Value;

use super::http::Connection;
use super::{Reply, query};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Json,
    Query,
}

pub struct Client {
    pub address: SocketAddr,
    protocol: Protocol,
    kept_alive: RefCell<Connection>,
}

impl Client {
    pub fn new(address: SocketAddr, protocol: Protocol) -> Self {
        Self { address, protocol, kept_alive: Connection::open(address).into() }
    }

    pub fn call(&self, action: &str, input: &Value) -> Reply {
        self.call_at("/", &[], action, input)
    }

    /// `headers` add to the usual ones, or replace them.
    pub fn call_at(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        action: &str,
        input: &Value,
    ) -> Reply {
        let connection = &mut self.kept_alive.borrow_mut();
        self.post(connection, path, headers, action, input);
        Reply::read(self.protocol, action, connection.response())
    }

    pub fn begin(&self, action: &str, input: &Value) -> Pending {
        let mut connection = Connection::open(self.address);
        self.post(&mut connection, "/", &[], action, input);
        Pending { connection, protocol: self.protocol, action: action.to_owned() }
    }

    fn post(
        &self,
        connection: &mut Connection,
        path: &str,
        extra: &[(&str, &str)],
        action: &str,
        input: &Value,
    ) {
        let mut headers = BTreeMap::from([("Host", self.address.to_string())]);
        let (content_type, body) = match self.protocol {
            Protocol::Json => {
                headers.insert("X-Amz-Target", format!("AmazonSQS.{action}"));
                ("application/x-amz-json-1.0", input.to_string())
            }
            Protocol::Query => ("application/x-www-form-urlencoded", query::form(action, input)),
        };
        headers.insert("Content-Type", content_type.to_owned());
        headers.extend(extra.iter().map(|&(name, value)| (name, value.to_owned())));
        connection.post(path, &headers, &body);
    }
}

/// A request whose reply has not been read. Dropping it hangs up.
#[must_use]
pub struct Pending {
    connection: Connection,
    protocol: Protocol,
    action: String,
}

impl Pending {
    pub fn still_waits(&self) -> bool {
        !self.connection.has_response()
    }

    pub fn finish(mut self) -> Reply {
        Reply::read(self.protocol, &self.action, self.connection.response())
    }
}
