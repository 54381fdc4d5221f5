//! Reads and authenticates an HTTP request, for both the SQS routes and the admin routes.

pub(crate) mod body;
pub(crate) mod browser;
mod keys;
pub(crate) mod sigv4;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::HeaderName;
use hyper::http::request::Parts;

pub(crate) use self::keys::AccessKeys;

pub(crate) type Response = hyper::Response<Full<Bytes>>;

pub(crate) fn header<'a>(head: &'a Parts, name: &HeaderName) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}
