//! The JSON protocol.

use hyper::header::HeaderValue;
use serde_json::json;

use super::LIMITS;
use crate::sqs::{Code, Fault, Reply, Request, Result};

pub(super) fn decode(target: Option<&HeaderValue>, body: &[u8]) -> Result<Request> {
    let missing =
        || Code::MissingAction.fault("Name an action, as in X-Amz-Target: AmazonSQS.ListQueues.");
    let target = target.ok_or_else(missing)?.to_str().unwrap_or_default();
    let action = target.strip_prefix("AmazonSQS.").ok_or_else(|| {
        Code::InvalidAction.fault("X-Amz-Target must begin with AmazonSQS., the only service here.")
    })?;
    let text =
        str::from_utf8(if body.is_empty() { b"{}" } else { body }).map_err(Fault::malformed)?;
    if !text.trim_start().starts_with('{') {
        return Err(Fault::malformed("it is not a JSON object"));
    }
    LIMITS.measure(text.as_bytes()).map_err(Fault::malformed)?;
    Request::decode(action, &mut serde_json::Deserializer::from_str(text))
}

pub(super) fn reply(reply: &Reply) -> Vec<u8> {
    // This is as much as an allocator keeps at hand for each thread.
    let mut json = Vec::with_capacity(1024);
    let is_empty = serde_json::to_writer(&mut json, reply).is_err() || json == b"null";
    if is_empty { b"{}".into() } else { json }
}

pub(super) fn refusal(fault: &Fault) -> Vec<u8> {
    json!({ "__type": fault.code.json_type(), "message": fault.message }).to_string().into()
}
