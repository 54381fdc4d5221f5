//! AWS Signature Version 4, in the `Authorization` header or in a presigned URL.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use hyper::header::{AUTHORIZATION, HeaderName};
use hyper::http::request::Parts;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::header;
use crate::sqs::{Code, Fault, Result};
use crate::wire::{TARGET, form};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const SKEW: Duration = Duration::from_secs(15 * 60);
const LONGEST_PRESIGNED_SECONDS: u64 = 7 * 24 * 60 * 60;
/// All but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Secrets, by the ID of their key.
#[derive(Clone, Default)]
pub(crate) struct AccessKeys(pub(crate) BTreeMap<String, String>);

impl fmt::Debug for AccessKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// What a request says of its signature.
struct Stated {
    credential: String,
    signed_headers: String,
    signature: String,
    date: String,
    lifetime: Duration,
}

/// One with a known key and a current date, which has yet to be checked against the request.
pub(super) struct Signature<'a> {
    stated: Stated,
    scope: String,
    secret: &'a str,
    query: Vec<(String, String)>,
}

fn incomplete(rule: &str) -> Fault {
    Code::IncompleteSignature.fault(format!("The signature is not complete: {rule}."))
}

impl AccessKeys {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All that can be checked before the body is read. `None` if the server has no keys.
    pub(super) fn find_signature(
        &self,
        head: &Parts,
        now: impl FnOnce() -> SystemTime,
    ) -> Result<Option<Signature<'_>>> {
        if self.is_empty() {
            return Ok(None);
        }
        let query = form::pairs(head.uri.query().unwrap_or_default().as_bytes());
        let mut query = query.collect::<Result<Vec<_>>>()?;
        let stated = match header(head, &AUTHORIZATION) {
            Some(authorization) => Stated::in_header(authorization, header(head, &DATE))?,
            None => Stated::in_query(&mut query)?,
        };
        let (key_id, scope) = stated.credential.split_once('/').unwrap_or_default();
        let [day, _any_region, "sqs", "aws4_request"] = Vec::from_iter(scope.split('/'))[..] else {
            return Err(incomplete("Credential must be KEY/DATE/REGION/sqs/aws4_request"));
        };
        let secret = self.0.get(key_id).ok_or_else(|| {
            Code::InvalidClientTokenId
                .fault("The server has no access key with the ID in the request.")
        })?;
        if stated.date.get(..8) != Some(day) {
            return Err(Code::SignatureDoesNotMatch
                .fault("The date in Credential is not that of X-Amz-Date."));
        }
        stated.check_date(now())?;
        let is_signed = |name: &str| stated.signed_headers.split(';').any(|signed| signed == name);
        // An unsigned target could turn one action into another.
        if !is_signed("host") || (head.headers.contains_key(TARGET) && !is_signed(TARGET.as_str()))
        {
            return Err(incomplete("SignedHeaders must have host, and x-amz-target if it is sent"));
        }
        Ok(Some(Signature { scope: scope.to_owned(), stated, secret, query }))
    }
}

impl Stated {
    fn in_header(authorization: &str, date: Option<&str>) -> Result<Self> {
        let fields = authorization.strip_prefix(ALGORITHM);
        let fields = fields.ok_or_else(|| incomplete("only AWS4-HMAC-SHA256 is supported"))?;
        let field = |name: &str| {
            let value =
                fields.split(',').find_map(|f| f.trim().strip_prefix(name)?.strip_prefix('='));
            value
                .map(str::to_owned)
                .ok_or_else(|| incomplete(&format!("Authorization has no {name}")))
        };
        Ok(Self {
            credential: field("Credential")?,
            signed_headers: field("SignedHeaders")?,
            signature: field("Signature")?,
            date: date.ok_or_else(|| incomplete("there is no X-Amz-Date header"))?.to_owned(),
            lifetime: SKEW,
        })
    }

    /// Takes the signature out of `query`, since it does not cover itself.
    fn in_query(query: &mut Vec<(String, String)>) -> Result<Self> {
        let index =
            query.iter().position(|(name, _)| name == "X-Amz-Signature").ok_or_else(|| {
                Code::MissingAuthenticationToken
                    .fault("The request must be signed, with Signature Version 4.")
            })?;
        let (_, signature) = query.remove(index);
        let field = |name: &str| {
            let value =
                query.iter().find(|(other, _)| other == name).map(|(_, value)| value.clone());
            value.ok_or_else(|| incomplete(&format!("the query has no {name}")))
        };
        if field("X-Amz-Algorithm")? != ALGORITHM {
            return Err(incomplete("only AWS4-HMAC-SHA256 is supported"));
        }
        let seconds =
            field("X-Amz-Expires")?.parse().ok().filter(|&s| s <= LONGEST_PRESIGNED_SECONDS);
        let seconds =
            seconds.ok_or_else(|| incomplete("X-Amz-Expires must be a week of seconds or less"))?;
        Ok(Self {
            credential: field("X-Amz-Credential")?,
            signed_headers: field("X-Amz-SignedHeaders")?,
            signature,
            date: field("X-Amz-Date")?,
            lifetime: Duration::from_secs(seconds),
        })
    }

    fn check_date(&self, now: SystemTime) -> Result<()> {
        let signed_at = DateTime::strptime("%Y%m%dT%H%M%SZ", &self.date)
            .and_then(|date| TimeZone::UTC.to_timestamp(date))
            .and_then(SystemTime::try_from)
            .map_err(|_| incomplete("X-Amz-Date must have the form 20260101T000000Z"))?;
        let is_current = match now.duration_since(signed_at) {
            Ok(age) => age <= self.lifetime,
            Err(early) => early.duration() <= SKEW,
        };
        let cause = "Signature expired, or not yet current. Check the clocks of client and server.";
        if is_current { Ok(()) } else { Err(Code::RequestExpired.fault(cause)) }
    }
}

impl Signature<'_> {
    pub(super) fn verify(self, head: &Parts, body: &[u8]) -> Result<()> {
        let Stated { date, signature, .. } = &self.stated;
        let digest = hex::encode(Sha256::digest(self.canonical_request(head, body)));
        let derive =
            |key: Vec<u8>, part: &str| Some(hmac(&key, part)?.finalize().into_bytes().to_vec());
        let key =
            self.scope.split('/').try_fold(format!("AWS4{}", self.secret).into_bytes(), derive);
        let mac = key
            .and_then(|key| hmac(&key, &format!("{ALGORITHM}\n{date}\n{}\n{digest}", self.scope)));
        // `verify_slice` takes constant time.
        let verified =
            mac.zip(hex::decode(signature).ok()).map(|(mac, given)| mac.verify_slice(&given));
        verified.and_then(Result::ok).ok_or_else(|| {
            Code::SignatureDoesNotMatch.fault(
                "The request signature we calculated does not match the signature you provided. \
                 Check the secret access key, and that no proxy changes the Host header.",
            )
        })
    }

    fn canonical_request(&self, head: &Parts, body: &[u8]) -> Vec<u8> {
        let encode = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let mut query =
            Vec::from_iter(self.query.iter().map(|(name, value)| (encode(name), encode(value))));
        query.sort_unstable();
        let query =
            Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        let path =
            Vec::from_iter(normal_segments(head.uri.path()).into_iter().map(encode)).join("/");

        let mut request = format!("{}\n/{path}\n{query}\n", head.method).into_bytes();
        let mut names = Vec::from_iter(self.stated.signed_headers.split(';'));
        // Or a long header could be named thousands of times.
        names.sort_unstable();
        names.dedup();
        for name in names {
            let values = head.headers.get_all(name).iter().map(|value| {
                let words = value.as_bytes().split(u8::is_ascii_whitespace);
                Vec::from_iter(words.filter(|word| !word.is_empty())).join(&b' ')
            });
            request.extend(
                [name.as_bytes(), b":", &Vec::from_iter(values).join(&b','), b"\n"].concat(),
            );
        }
        let body_digest = hex::encode(Sha256::digest(body));
        request.extend(format!("\n{}\n{body_digest}", self.stated.signed_headers).bytes());
        request
    }
}

/// HMAC takes a key of any length, so it is never `None`.
fn hmac(key: &[u8], text: &str) -> Option<Hmac<Sha256>> {
    Some(Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(text))
}

fn normal_segments(path: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.extend(path.ends_with('/').then_some(""));
    segments
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW_YEAR: u64 = 1_767_225_600;

    /// The signature is the one that an AWS SDK gives.
    fn check(seconds: u64, body: &str) -> Result<(), Code> {
        let authorization = "AWS4-HMAC-SHA256 Credential=id/20260101/us-east-1/sqs/aws4_request, \
            SignedHeaders=content-type;host;x-amz-date;x-amz-target, \
            Signature=a4381334cb748eb861f9e9b579eec49a7496a7bfe64de746831e5134b5e1a102";
        let request = hyper::Request::post("/")
            .header("content-type", "application/x-amz-json-1.0")
            .header("host", "localhost:9324")
            .header("x-amz-date", "20260101T000000Z")
            .header("x-amz-target", "AmazonSQS.ListQueues")
            .header("authorization", authorization);
        let (head, ()) = request.body(()).unwrap().into_parts();
        let keys = AccessKeys([("id".into(), "secret".into())].into());
        keys.find_signature(&head, || SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
            .and_then(|signature| signature.unwrap().verify(&head, body.as_bytes()))
            .map_err(|fault| fault.code)
    }

    #[test]
    fn a_known_signature_covers_its_body() {
        assert_eq!(check(NEW_YEAR, "{}"), Ok(()));
        assert_eq!(check(NEW_YEAR, "{ }"), Err(Code::SignatureDoesNotMatch));
    }

    #[test]
    fn it_is_good_for_fifteen_minutes_each_way() {
        assert_eq!([check(NEW_YEAR - 900, "{}"), check(NEW_YEAR + 900, "{}")], [Ok(()); 2]);
        let beyond = [check(NEW_YEAR - 901, "{}"), check(NEW_YEAR + 901, "{}")];
        assert_eq!(beyond, [Err(Code::RequestExpired); 2]);
    }
}
