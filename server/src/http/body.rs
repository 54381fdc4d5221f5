//! Reading a request's body, with a limit on each, and on all large requests and replies together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout, timeout_at};

use crate::sqs::{Code, Fault, Result};

/// The largest message, with every character escaped to six bytes, and room to spare.
pub const REQUEST_BYTES: usize = 8 << 20;
/// How long a client may stall, unless the server says otherwise.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
const BUDGET_BYTES: usize = 256 << 20;
/// Up to this size, the limit on connections is limit enough. So deletes get through a busy server.
const FREE_BYTES: usize = 16 << 10;
/// A whole body may take this many times as long as one stall.
const STALLS: u32 = 4;

#[derive(Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// Gives its bytes back when it is dropped.
pub(crate) struct Charge {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

struct Held {
    reply: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}

impl Budget {
    fn charge(&self, bytes: usize) -> Option<Charge> {
        (bytes > FREE_BYTES).then(|| {
            self.0.fetch_add(bytes, Relaxed);
            Charge { used: self.0.clone(), bytes }
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) <= BUDGET_BYTES {
            return Ok(());
        }
        Err(Code::ServiceUnavailable.fault("Too many large requests are in progress. Try again."))
    }

    /// Counts a reply until it has been written. It has taken effect, so it cannot be refused.
    pub(crate) fn hold(&self, reply: Vec<u8>) -> Bytes {
        match self.charge(reply.capacity()) {
            Some(_charge) => Bytes::from_owner(Held { reply, _charge }),
            None => reply.into(),
        }
    }

    /// Bytes count as they arrive, so that a client cannot reserve room by announcing them.
    pub(crate) async fn read(
        &self,
        body: &mut (impl Body<Data = Bytes> + Unpin),
        patience: Duration,
    ) -> Result<(Vec<u8>, Option<Charge>)> {
        let (mut bytes, mut charge, began) = (Vec::new(), None, Instant::now());
        while !body.is_end_stream() {
            check_size((bytes.len() as u64).saturating_add(body.size_hint().lower()))?;
            let give_up_at = (Instant::now() + patience).min(began + STALLS * patience);
            let Some(frame) = timeout_at(give_up_at, body.frame()).await.map_err(|_| stalled())?
            else {
                break;
            };
            let frame = frame.map_err(|_| Fault::malformed("its body is broken or cut short"))?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            charge = self.charge(bytes.capacity());
            charge.as_ref().map_or(Ok(()), |_| self.check())?;
        }
        check_size(bytes.len() as u64).map(|()| (bytes, charge))
    }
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

/// Most clients send all of a request before they read, so closing now would hide a refusal.
pub(crate) fn discard(
    mut body: impl Body<Data = Bytes> + Send + Unpin + 'static,
    patience: Duration,
) {
    if !body.is_end_stream() {
        let drain = async move { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
        tokio::spawn(timeout(patience.min(Duration::from_secs(2)), drain));
    }
}
