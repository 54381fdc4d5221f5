//! Messages whose group, key and body all follow from a name such as `A1`.

use laneq::{Envelope, Message};

pub fn message(name: &str) -> Message {
    sized(name, name.len())
}

/// Too large to be in memory unless the cache has room.
pub fn large(name: &str) -> Message {
    sized(name, 300)
}

pub fn sized(name: &str, bytes: usize) -> Message {
    Message::new(body(name, bytes)).group(&name[..1]).dedup_id(name)
}

fn body(name: &str, bytes: usize) -> Vec<u8> {
    format!("{name} ").bytes().cycle().take(bytes).collect()
}

/// It checks the whole body too.
#[track_caller]
pub fn name_of(envelope: &Envelope) -> String {
    name_in(envelope.body())
}

#[track_caller]
pub fn name_in(found: &[u8]) -> String {
    let text = String::from_utf8_lossy(found);
    let name = text.split(' ').next().filter(|name| !name.is_empty()).expect("an empty body");
    assert_eq!(found, body(name, text.len()), "the body of {name}");
    name.to_owned()
}
