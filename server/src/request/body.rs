//! Reading a request's body, within a limit of its own and the budget.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout, timeout_at};

use crate::budget::Charge;
use crate::sqs::{Code, Fault, Result};

/// The limit on a request's body. The largest message fits with every character escaped to six
/// bytes.
pub const REQUEST_BYTES: usize = 8 << 20;
/// How long a client may stall, unless the server says otherwise.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// A whole body may take this many times as long as one stall.
const BODY_TIMEOUT_FACTOR: u32 = 4;

/// Reads a whole body. Bytes are charged as they arrive, so that a client cannot reserve memory by
/// announcing a length.
pub(crate) async fn read(
    body: &mut (impl Body<Data = Bytes> + Unpin),
    charge: &mut Charge,
    request_timeout: Duration,
) -> Result<Vec<u8>> {
    let (mut bytes, began) = (Vec::new(), Instant::now());
    while !body.is_end_stream() {
        check_size((bytes.len() as u64).saturating_add(body.size_hint().lower()))?;
        let give_up_at =
            (Instant::now() + request_timeout).min(began + BODY_TIMEOUT_FACTOR * request_timeout);
        let Some(frame) = timeout_at(give_up_at, body.frame()).await.map_err(|_| stalled())? else {
            break;
        };
        let frame = frame.map_err(|_| Fault::malformed("its body is broken or cut short"))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        count(charge, bytes.capacity())?;
    }
    check_size(bytes.len() as u64).map(|()| bytes)
}

/// Charges `bytes` of memory to the request, and refuses the request if the budget has no room.
pub(crate) fn count(charge: &mut Charge, bytes: usize) -> Result<()> {
    if charge.grow_for_request(bytes) {
        return Ok(());
    }
    Err(Code::ServiceUnavailable.fault("Too many large requests are in progress. Try again."))
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= REQUEST_BYTES as u64 {
        return Ok(());
    }
    Err(Code::RequestEntityTooLarge.fault(format!(
        "A request must be shorter than {REQUEST_BYTES} bytes, and its messages than 1048576."
    )))
}

pub(crate) fn stalled() -> Fault {
    Code::RequestTimeout.fault("The request did not arrive in time. Send it again.")
}

/// Drains the rest of a body in the background. Most clients send all of a request before they
/// read, so closing at once would hide the error response.
pub(crate) fn discard(
    mut body: impl Body<Data = Bytes> + Send + Unpin + 'static,
    request_timeout: Duration,
) {
    if !body.is_end_stream() {
        let drain = async move { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
        tokio::spawn(timeout(request_timeout.min(Duration::from_secs(2)), drain));
    }
}
