//! What plain values convert to and expose: attributes, IDs, receipts and errors.

use std::error::Error as _;
use std::{fs, io};

use laneq::AttributeValue::{Integer, Text};
use laneq::blocking::Broker;
use laneq::{AttributeValue, Error, Message, MessageId, QueueConfig, Result};

use crate::support::{manual_queue, message, secs};

fn attribute(value: impl Into<AttributeValue>) -> AttributeValue {
    Message::new("").attribute("n", value).get_attribute("n").unwrap().clone()
}

#[test]
fn every_integer_type_makes_an_attribute() {
    assert_eq!(attribute(7), Integer(7));
    assert_eq!([attribute(u8::MAX), attribute(u16::MAX)], [Integer(255), Integer(65_535)]);
    assert_eq!([attribute(i8::MIN), attribute(i16::MIN)], [Integer(-128), Integer(-32_768)]);
    assert_eq!([attribute(7_usize), attribute(-7_isize)], [Integer(7), Integer(-7)]);
    assert_eq!(attribute(i64::MAX as u64), Integer(i64::MAX));
}

#[test]
fn an_integer_above_the_signed_range_becomes_text() {
    assert_eq!(attribute(1_u64 << 63), Text("9223372036854775808".into()));
    assert_eq!(attribute(u64::MAX), Text("18446744073709551615".into()));
    assert_eq!(attribute(usize::MAX), attribute(usize::MAX as u64));
}

#[test]
fn a_message_id_serializes_as_its_printed_text() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::standard());
    let id = queue.send(Message::json("not an ID")?)?.id();
    assert!(matches!(queue.receive()?.json::<MessageId>(), Err(Error::Invalid { .. })));
    queue.send(Message::json(&id)?)?;
    let delivery = queue.receive()?;
    assert_eq!(delivery.json::<String>()?, id.to_string());
    assert_eq!(delivery.json::<MessageId>()?, id);
    Ok(())
}

#[test]
fn a_receipt_tells_its_time_on_the_monotonic_clock() -> Result<()> {
    let (clock, broker, queue) = manual_queue(QueueConfig::fifo());
    queue.send(message("A1"))?;
    clock.advance(secs(3));
    let receipt = queue.receive()?.receipt();
    clock.advance(secs(5));
    assert_eq!(broker.monotonic_time()? - receipt.received_at(), secs(5));
    Ok(())
}

#[test]
fn an_error_of_the_file_system_is_the_source() {
    let parent = tempfile::tempdir().unwrap();
    let file = parent.path().join("queues.db");
    fs::write(&file, "not a directory").unwrap();
    let error = Broker::open(&file).unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    let source = source.unwrap_or_else(|| panic!("no io::Error under {error:?}"));
    assert!(matches!(error, Error::Io { kind, .. } if kind == source.kind()), "{error:?}");
    assert!(Error::Drained.source().is_none());
}
