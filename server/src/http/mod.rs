//! Serves HTTP, and routes each request to the SQS service or to the admin router.
//!
//! ```text
//! listener ─┬▶ origin ─▶ signature's key ─▶ body ─▶ signature ─▶ wire ─▶ sqs
//!           └▶ admin
//! ```

mod cors;
mod head_timer;
mod listener;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hyper::body::Body;
use hyper::header::{CONTENT_TYPE, HOST, HeaderName, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

pub(crate) use self::cors::Origins;
pub(crate) use self::listener::serve;
pub(crate) use self::tls::acceptor;
use crate::admin::{Admin, api};
use crate::budget::{Budget, Reservation};
use crate::request::sigv4::{self, Signature};
use crate::request::{AccessKeys, Response, body, browser, header};
use crate::sqs::{Call, Fault, Result, Service, random_uuid};
use crate::wire::{Protocol, party};

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
pub(crate) const QUERY_ERROR: HeaderName = HeaderName::from_static("x-amzn-query-error");
const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Who may call, and how long each may take.
pub(crate) struct Policy {
    pub(crate) keys: AccessKeys,
    pub(crate) origins: Origins,
    pub(crate) request_timeout: Duration,
    pub(crate) idle_timeout: Duration,
}

pub(crate) struct Router {
    pub(crate) service: Arc<Service>,
    admin: Admin,
    keys: AccessKeys,
    origins: Origins,
    /// The host in queue URLs when a request has no valid `Host` header.
    address: String,
    is_tls: bool,
    /// How long a client may make no progress.
    request_timeout: Duration,
    /// How long a connection is kept between two requests.
    idle_timeout: Duration,
    budget: Budget,
}

impl Router {
    pub(crate) fn new(
        service: Arc<Service>,
        admin: Admin,
        address: SocketAddr,
        is_tls: bool,
        policy: Policy,
    ) -> Self {
        let Policy { keys, origins, request_timeout, idle_timeout } = policy;
        let (address, budget) = (address.to_string(), admin.budget().clone());
        Self {
            service,
            admin,
            keys,
            origins,
            address,
            is_tls,
            request_timeout,
            idle_timeout,
            budget,
        }
    }

    pub(crate) async fn respond<B>(&self, request: hyper::Request<B>) -> Response
    where
        B: Body<Data = Bytes> + Send + Unpin + 'static,
    {
        let (head, mut body) = request.into_parts();
        if is_health_check(&head) {
            return Box::pin(self.health()).await;
        }
        if is_for_admin(&head) {
            return self.admin.respond(head, body).await;
        }
        let (protocol, request_id) = (Protocol::of(&head), random_uuid());
        let origin = self.origins.allowed(&head);
        let answer = async {
            match origin {
                Some(_) if head.method == Method::OPTIONS => return Ok(cors::preflight(&head)),
                Some(_) => {}
                None => browser::refuse(&head, self.keys.is_empty())?,
            }
            let reply = self.perform(protocol, &head, &mut body, &request_id).await?;
            Ok(response(protocol, reply, &request_id))
        };
        let mut response = answer.await.unwrap_or_else(|fault| {
            body::discard(body, self.request_timeout);
            refusal(protocol, &fault, &request_id)
        });
        if let Some(origin) = origin {
            cors::share_with(origin, response.headers_mut());
        }
        response
    }

    async fn perform(
        &self,
        protocol: Protocol,
        head: &Parts,
        body: &mut (impl Body<Data = Bytes> + Unpin),
        request_id: &str,
    ) -> Result<Bytes> {
        // Signatures follow the real time, whatever clock the broker has.
        let signature = Signature::find(sigv4::Service::Sqs, &self.keys, head, SystemTime::now)?;
        let mut charge = self.budget.charge();
        let bytes = body::read(body, &mut charge, self.request_timeout).await?;
        signature.map_or(Ok(()), |signature| signature.verify(head, &bytes))?;
        let request = protocol.decode(head, &bytes)?;
        drop(bytes);

        let reservation = Reservation::new(&self.budget);
        let is_secure = self.is_tls || header(head, &FORWARDED_PROTO) == Some("https");
        let region = sigv4::region(head);
        let call = Call {
            service: &self.service,
            reservation: &reservation,
            scheme: scheme(is_secure),
            host: header(head, &HOST).filter(|host| is_host(host)).unwrap_or(&self.address),
            path: head.uri.path(),
            region: region.as_deref(),
            trace_header: header(head, &TRACE_ID),
            uses_cache: false,
        };
        let action = request.action();
        tracing::debug!(action, request_id, "request");
        let reply = protocol.reply(action, &request.perform(&call).await?, request_id);
        Ok(reservation.hold(reply))
    }

    async fn health(&self) -> Response {
        let is_ready = self.service.is_ready().await;
        let mut response = Response::new(if is_ready { "ok\n" } else { "unavailable\n" }.into());
        *response.status_mut() =
            if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }
}

pub(crate) fn is_health_check(head: &Parts) -> bool {
    head.uri.path() == "/health" && matches!(head.method, Method::GET | Method::HEAD)
}

/// An SQS client can also GET `/`, or a queue named `metrics`, but then it names an action.
pub(crate) fn is_for_admin(head: &Parts) -> bool {
    let has_action = || head.uri.query().is_some_and(|query| query.contains("Action="));
    match head.uri.path() {
        "/" | "/metrics" => matches!(head.method, Method::GET | Method::HEAD) && !has_action(),
        path => path.starts_with(api::PREFIX),
    }
}

pub(crate) fn scheme(is_secure: bool) -> &'static str {
    if is_secure { "https" } else { "http" }
}

/// Checks a `Host` header, which is copied into every queue URL of a reply.
fn is_host(text: &str) -> bool {
    text.len() <= 260 && !text.contains('@') && text.parse::<Authority>().is_ok()
}

fn response(protocol: Protocol, body: Bytes, request_id: &str) -> Response {
    let mut response = Response::new(body.into());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(protocol.content_type()));
    headers.extend(HeaderValue::from_str(request_id).map(|id| (REQUEST_ID, id)));
    if protocol != Protocol::Json {
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    }
    response
}

pub(crate) fn refusal(protocol: Protocol, fault: &Fault, request_id: &str) -> Response {
    // Not the message, which can quote what the client sent.
    tracing::debug!(code = ?fault.code, request_id, "refused");
    let mut response = response(protocol, protocol.refusal(fault, request_id).into(), request_id);
    *response.status_mut() =
        StatusCode::from_u16(fault.code.status()).unwrap_or(StatusCode::BAD_REQUEST);
    let code = format!("{};{}", fault.code.query_code(), party(fault.code));
    response.headers_mut().extend(HeaderValue::try_from(code).map(|code| (QUERY_ERROR, code)));
    response
}
