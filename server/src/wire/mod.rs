//! The two protocols: bytes to a [`Request`], and a [`Reply`] or a [`Fault`] to bytes.

pub(crate) mod form;
mod json;
mod query;
mod shape;
mod xml;

use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName};
use hyper::http::request::Parts;

pub(crate) use self::shape::Limits;
use crate::sqs::{Code, Fault, Reply, Request, Result};

pub(crate) const TARGET: HeaderName = HeaderName::from_static("x-amz-target");

/// The largest batch has about 700 values.
const LIMITS: Limits = Limits { values: 4096, entries: 4096 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Json,
    Query,
    /// The Query protocol, from a client that wants the reply's tree as JSON.
    QueryAsJson,
}

impl Protocol {
    pub(crate) fn of(head: &Parts) -> Self {
        let begins = |name, with: &str| {
            head.headers
                .get(name)
                .is_some_and(|value| value.as_bytes().starts_with(with.as_bytes()))
        };
        if head.headers.contains_key(TARGET) || begins(CONTENT_TYPE, "application/x-amz-json") {
            Self::Json
        } else if begins(ACCEPT, "application/json") {
            Self::QueryAsJson
        } else {
            Self::Query
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/x-amz-json-1.0",
            Self::Query => "text/xml; charset=utf-8",
            Self::QueryAsJson => "application/json",
        }
    }

    pub(crate) fn decode(self, head: &Parts, body: &[u8]) -> Result<Request> {
        match (self, &head.method) {
            (Self::Json, &Method::POST) => json::decode(head.headers.get(TARGET), body),
            (Self::Query | Self::QueryAsJson, &Method::POST | &Method::GET) => {
                query::decode(&head.uri, body)
            }
            _ => Err(Code::InvalidAction.fault("Use POST, or in the Query protocol also GET.")),
        }
    }

    pub(crate) fn reply(self, action: &str, reply: &Reply, request_id: &str) -> Vec<u8> {
        match self {
            Self::Json => json::reply(reply),
            _ => self.render(&xml::reply(action, reply, request_id)),
        }
    }

    pub(crate) fn refusal(self, fault: &Fault, request_id: &str) -> Vec<u8> {
        match self {
            Self::Json => json::refusal(fault),
            Self::Query if fault.code == Code::UnknownOperation => {
                b"<UnknownOperationException/>".into()
            }
            _ => self.render(&xml::refusal(fault, request_id)),
        }
    }

    fn render(self, tree: &serde_json::Value) -> Vec<u8> {
        if self == Self::Query { xml::render(tree) } else { tree.to_string().into() }
    }
}

/// Names the party at fault, as both protocols spell it.
pub(crate) fn party(code: Code) -> &'static str {
    if code.is_senders() { "Sender" } else { "Receiver" }
}
