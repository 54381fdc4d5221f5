//! The pairs of a query string or a form.

use percent_encoding::percent_decode;

use crate::sqs::{Fault, Result};

/// Parses a form, and refuses bytes that are not UTF-8. The usual parsers replace them, which would
/// change a message unnoticed.
pub(crate) fn pairs(form: &[u8]) -> impl Iterator<Item = Result<(String, String)>> {
    form.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        let mut parts = pair.splitn(2, |&byte| byte == b'=');
        let mut next = || decode(parts.next().unwrap_or_default());
        Ok((next()?, next()?))
    })
}

fn decode(part: &[u8]) -> Result<String> {
    let spaced = Vec::from_iter(part.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
    let text = percent_decode(&spaced).decode_utf8();
    text.map(|text| text.as_ref().to_owned())
        .map_err(|_| Fault::malformed("a parameter is not UTF-8"))
}
