//! What a call on messages costs on a database.

mod postgres {
    use std::time::Duration;

    use crate::cluster::{self, proxy::Proxy};
    use crate::harness::*;

    /// The server looks for move tasks every few seconds of real time, which adds to the count of
    /// whichever call is under way. So each figure is the median of this many.
    const CYCLES: usize = 7;

    /// The round trips of a send, a receive and a delete, singly and then in batches of ten.
    fn cycle(queue: &Queue<'_>, proxy: &Proxy, number: usize) -> [u64; 6] {
        let mut counts = Vec::new();
        let mut count = || counts.push(proxy.take_round_trips());
        proxy.take_round_trips();

        queue.put(&format!("A{number}"));
        count();
        let [message] = queue.take(&format!("A{number}"));
        count();
        queue.delete(&message).ok();
        count();

        let mut entries = ["A", "A", "A", "B", "B", "C", "D", "E", "F", "G"].map(Value::from);
        for (index, slot) in entries.iter_mut().enumerate() {
            *slot = entry(&format!("{}{number}-{index}", text(slot)));
            if !queue.url.ends_with(".fifo") {
                slot["MessageDeduplicationId"].take();
            }
        }
        queue.call("SendMessageBatch", json!({ "Entries": entries })).ok();
        count();
        let messages = queue.receive(json!({}));
        count();
        let entry =
            |one: &Value| json!({ "Id": one["Body"], "ReceiptHandle": one["ReceiptHandle"] });
        let entries = Vec::from_iter(messages.iter().map(entry));
        let deleted = queue.call("DeleteMessageBatch", json!({ "Entries": entries })).ok();
        count();
        assert_eq!(items(&deleted["Successful"]).len(), 10);
        counts.try_into().unwrap()
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_send_a_receive_and_a_delete_take_two_round_trips_each() {
        // With the delay, no reply can arrive between the writes of one pipeline.
        let proxy = Proxy::with_delay(cluster::shared().port, Duration::from_millis(5));
        // A second connection would have to prepare its statements.
        let t = Fixture::start(Protocol::Json, Store::OneConnection(proxy.url()));
        for queue in [t.fifo(), t.standard()] {
            let cycles = Vec::from_iter((0..CYCLES).map(|number| cycle(&queue, &proxy, number)));
            let medians: [u64; 6] = std::array::from_fn(|call| {
                let mut counts = Vec::from_iter(cycles.iter().map(|cycle| cycle[call]));
                *counts.select_nth_unstable(CYCLES / 2).1
            });
            assert_eq!(medians, [2; 6], "{}: {cycles:?}", queue.url);
        }
    }
}
