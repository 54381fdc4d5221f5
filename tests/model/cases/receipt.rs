//! Receipts as text: anything at all, and real ones that were damaged or forged.

use std::time::Duration;

use arbitrary::Arbitrary;
use laneq::{Broker, Error, ManualClock, Message, PeekQuery, QueueConfig, Receipt};

use crate::driver::at_once;

/// URL-safe base64.
const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const CHECKSUM_BYTES: usize = 8;

#[derive(Arbitrary, Debug)]
pub struct Case {
    seed: u8,
    standard: bool,
    /// How often the message was received before.
    receives: u8,
    damage: [Option<Damage>; 3],
    /// Which byte to change behind a valid checksum, and which of its bits.
    forgery: (u8, u8),
    text: String,
}

#[derive(Arbitrary, Debug)]
enum Damage {
    Substitute {
        at: u8,
        digit: u8,
    },
    Replace {
        at: u8,
        with: char,
    },
    Insert {
        at: u8,
        what: char,
    },
    Remove {
        at: u8,
    },
    Swap {
        one: u8,
        other: u8,
    },
    Truncate {
        to: u8,
    },
    /// Takes the end from the receipt of another message.
    Splice {
        at: u8,
    },
}

/// Panics unless the parser and the queue behave. Returns whether the text was damaged.
pub fn run(case: &Case) -> bool {
    parse(&case.text);

    let broker = Broker::builder().clock(ManualClock::new()).seed(case.seed.into()).memory();
    let config = if case.standard { QueueConfig::standard() } else { QueueConfig::fifo() };
    let queue = at_once(broker.create_queue("q", config)).unwrap();
    let receive = || at_once(queue.try_receive()).unwrap().unwrap();
    at_once(queue.send(Message::new("other").group("b"))).unwrap();
    let other = receive().receipt().to_string();
    at_once(queue.send(Message::new("ours").group("a"))).unwrap();
    for _ in 0..case.receives % 8 {
        at_once(receive().nack()).unwrap();
    }
    let receipt = receive().receipt();
    let text = receipt.to_string();
    assert_eq!(parse(&text), Some(receipt.clone()));

    let mut characters: Vec<char> = text.chars().collect();
    case.damage.iter().flatten().for_each(|damage| damage.apply(&mut characters, &other));
    let damaged = String::from_iter(characters);
    let is_damaged = damaged != text && damaged != other;
    // Only a parsed receipt can be passed to a queue, so this one settles nothing.
    assert_eq!(parse(&damaged).is_none(), is_damaged, "{text} became {damaged}");

    // The checksum is no signature. A forgery may act on a message, but must do no other harm.
    assert_eq!(forge(&text, (0, 0)), text, "the format of a receipt has changed");
    if let Some(forged) = parse(&forge(&text, case.forgery)) {
        let _ = at_once(queue.extend(&forged, Duration::from_secs(60)));
        let _ = at_once(queue.ack(&forged));
    }
    at_once(queue.ack(receipt)).unwrap();
    let left = at_once(queue.peek(PeekQuery::new())).unwrap();
    assert!(left.iter().map(|message| message.body()).eq(["other"]));
    assert_eq!(at_once(queue.totals()).unwrap().acked, 1);
    is_damaged
}

/// What parses must print the same again, and what does not gets an error that is safe to log.
fn parse(text: &str) -> Option<Receipt> {
    match text.parse::<Receipt>() {
        Ok(receipt) => {
            assert_eq!(receipt.to_string(), text);
            assert!(text.bytes().all(|byte| ALPHABET.contains(&byte)));
            Some(receipt)
        }
        Err(error) => {
            assert!(matches!(error, Error::Invalid { field: "receipt", .. }), "{error:?}");
            let printed = error.to_string();
            assert!(printed.len() < 500 && !printed.contains(char::is_control), "{printed:?}");
            None
        }
    }
}

impl Damage {
    fn apply(&self, text: &mut Vec<char>, other: &str) {
        let length = text.len();
        let index = |at: u8| usize::from(at) % length;
        match *self {
            _ if length == 0 => {}
            Self::Substitute { at, digit } => {
                text[index(at)] = ALPHABET[usize::from(digit % 64)].into();
            }
            Self::Replace { at, with } => text[index(at)] = with,
            Self::Insert { at, what } => text.insert(usize::from(at) % (length + 1), what),
            Self::Remove { at } => drop(text.remove(index(at))),
            Self::Swap { one, other } => text.swap(index(one), index(other)),
            Self::Truncate { to } => text.truncate(index(to)),
            Self::Splice { at } => drop(text.splice(index(at).., other.chars().skip(index(at)))),
        }
    }
}

/// Flips bits of one byte and repairs the checksum, which a fuzzer would never hit by itself.
fn forge(text: &str, (at, bits): (u8, u8)) -> String {
    let digit = |byte| ALPHABET.iter().position(|&known| known == byte).unwrap() as u8;
    let mut bytes = regroup(&Vec::from_iter(text.bytes().map(digit)), 6, 8);
    let length = bytes.len() - CHECKSUM_BYTES;
    let (fields, checksum) = bytes.split_at_mut(length);
    fields[usize::from(at) % length] ^= bits;
    checksum.copy_from_slice(&blake3::hash(fields).as_bytes()[..CHECKSUM_BYTES]);
    regroup(&bytes, 8, 6)
        .into_iter()
        .map(|digit| char::from(ALPHABET[usize::from(digit)]))
        .collect()
}

/// The same bits, in groups of `to` instead of `from`.
fn regroup(values: &[u8], from: usize, to: usize) -> Vec<u8> {
    let bits = values.iter().flat_map(|value| (0..from).rev().map(move |bit| value >> bit & 1));
    let bits: Vec<u8> = bits.collect();
    bits.chunks(to).map(|group| group.iter().fold(0, |value, bit| value << 1 | bit)).collect()
}
