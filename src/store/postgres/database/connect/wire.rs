//! The stream that the driver is given: a socket, with or without TLS, whose traffic is counted.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// The stream is boxed so that the driver is compiled once for all kinds.
pub(super) struct Wire {
    stream: Box<dyn Stream>,
    /// How many reads and writes have ended.
    pub(super) traffic: Arc<AtomicUsize>,
    /// What SCRAM binds itself to.
    certificate_hash: Option<Vec<u8>>,
}

impl Wire {
    pub(super) fn new(socket: impl Stream) -> Self {
        Self { stream: Box::new(socket), traffic: Arc::default(), certificate_hash: None }
    }

    /// `traffic` is that of the socket beneath, so that a part of a TLS record counts too.
    pub(super) fn encrypted(
        stream: impl Stream,
        traffic: Arc<AtomicUsize>,
        certificate_hash: Option<Vec<u8>>,
    ) -> Self {
        Self { stream: Box::new(stream), traffic, certificate_hash }
    }

    fn count<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.traffic.fetch_add(1, Relaxed);
        }
        poll
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.count(poll)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.count(poll)
    }

    // rustls sends several records in one system call through this.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.count(poll)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl TlsStream for Wire {
    fn channel_binding(&self) -> ChannelBinding {
        let hash = self.certificate_hash.clone();
        hash.map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

/// Stands in for the driver's own step of TLS, which lacks libpq's fallbacks. The driver asks for
/// a channel binding only from a stream that has been through that step.
pub(super) struct AlreadyNegotiated;

impl TlsConnect<Wire> for AlreadyNegotiated {
    type Stream = Wire;
    type Error = Infallible;
    type Future = Ready<Result<Wire, Infallible>>;

    fn connect(self, wire: Wire) -> Self::Future {
        ready(Ok(wire))
    }
}
