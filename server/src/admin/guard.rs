//! Who may use the admin routes: the holder of a key, and never a page of another site.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use sha2::{Digest, Sha256};

use super::api::Code;
use super::problem::Result;
use crate::http::browser::{FETCH_SITE, is_public_name, name_in};
use crate::http::{AccessKeys, header};

#[derive(Clone, Debug, Default)]
pub(super) struct Guard {
    pub(super) keys: AccessKeys,
    pub(super) hosts: Vec<String>,
}

impl Guard {
    pub(super) fn check(&self, head: &Parts) -> Result<()> {
        // HTTP/2 has it in the URI.
        let host = header(head, &HOST).or(head.uri.authority().map(Authority::as_str));
        let host = host.unwrap_or_default();
        if is_cross_site(head, host) {
            let message = "requests from other sites are refused; enter the address by hand";
            return Err(Code::Forbidden.because(message));
        }
        if self.keys.is_empty() { self.check_host(head, host) } else { self.check_key(head) }
    }

    /// After DNS rebinding, a stranger's page has the same origin, under a name of its own.
    fn check_host(&self, head: &Parts, host: &str) -> Result<()> {
        let may_be_a_page = head.method != Method::POST || head.headers.contains_key(ORIGIN);
        let is_allowed = || self.hosts.iter().any(|allowed| name_in(allowed) == name_in(host));
        if may_be_a_page && is_public_name(host) && !is_allowed() {
            return Err(Code::Forbidden.because(
                "with no access key, a domain name could be any site's; use the IP address, give \
                 the server a key, or allow the name (--allow-host, or Admin::allow_host)",
            ));
        }
        Ok(())
    }

    fn check_key(&self, head: &Parts) -> Result<()> {
        let given = header(head, &AUTHORIZATION)
            .and_then(|text| text.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
            .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
        // Digests, so that the time of the comparison says nothing of the secret.
        let given = given.map(Sha256::digest);
        let mut keys = self.keys.0.iter().filter(|(_, secret)| !secret.is_empty());
        if keys.any(|(id, secret)| Some(Sha256::digest(format!("{id}:{secret}"))) == given) {
            return Ok(());
        }
        Err(Code::Unauthorized.because(
            "the access key is missing or wrong; give its ID and secret by HTTP Basic \
             authentication, or to the laneq command in LANEQ_ACCESS_KEY",
        ))
    }
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback, but no proxy can confuse it.
fn is_cross_site(head: &Parts, host: &str) -> bool {
    if let Some(site) = head.headers.get(FETCH_SITE) {
        return site != "same-origin" && site != "none";
    }
    let origin = header(head, &ORIGIN).and_then(|origin| origin.split_once("://"));
    head.headers.contains_key(ORIGIN)
        && !origin.is_some_and(|(_, at)| at.eq_ignore_ascii_case(host))
}
