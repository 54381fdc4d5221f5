//! The console, put together as one response, so that it works under any path.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const HTML: &str = include_str!("console/index.html");
const STYLE: &str = include_str!("console/style.css");
const SCRIPT: &str = concat!(
    include_str!("console/dom.js"),
    include_str!("console/api.js"),
    include_str!("console/charts.js"),
    include_str!("console/views.js"),
    include_str!("console/main.js"),
);

pub(super) struct Page {
    pub(super) html: String,
    /// The Content Security Policy, which allows only this script and this style, whatever a
    /// message holds.
    pub(super) policy: String,
}

pub(super) static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A checkout on Windows can have CRLF line endings, which a browser normalises before it
    // hashes.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace("\r\n", "\n"));
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    Page {
        html: HTML.replacen("/*STYLE*/", &style, 1).replacen("/*SCRIPT*/", &script, 1),
        policy: format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; \
             connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
             frame-ancestors 'none'",
            hash(&style),
            hash(&script),
        ),
    }
});
