//! What a salvage keeps of tenants and of scheduled messages.

use laneq::{QueueConfig, Sent, Status, TenantConfig};

use super::records::damaged;
use super::{lost, salvage};
use crate::harness::layout::{ERASES, HEADER_BYTES, MESSAGE, TENANT};
use crate::harness::{Machine, large, message, secs};

fn config() -> TenantConfig {
    TenantConfig::new().weight(3).max_in_flight(2)
}

/// A1 has joined its group. A2 is scheduled, and has its body on disk.
fn closed_store() -> (Machine, Vec<Sent>) {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let (store, now) = (machine.create(QueueConfig::fifo()), machine.clock.now());
    ["acme", "zenith"]
        .into_iter()
        .for_each(|name| store.ok(store.jobs().set_tenant(name, config())));
    let scheduled = [message("A1").enqueue_at(now), large("A2").enqueue_at(now + secs(100))];
    let sent = store.send_all(scheduled.map(|message| message.tenant("acme")));
    store.close();
    (machine, sent)
}

#[test]
fn settings_and_scheduled_messages_are_saved() {
    let (machine, sent) = closed_store();
    let (_, store) = salvage(&machine);
    let acme = store.ok(store.jobs().tenant("acme"));
    assert_eq!((acme.config, acme.depth), (config(), 2));
    let [joined, scheduled] = [0, 1].map(|index| store.ok(store.jobs().status(sent[index].id())));
    assert_eq!((joined.status, scheduled.status), (Status::Waiting, Status::Scheduled));
    assert_eq!(scheduled.until, Some(machine.clock.now() + secs(100)));
    assert_eq!(store.drain(), ["A1"]);
}

#[test]
fn a_tenant_whose_settings_are_lost_keeps_its_messages_and_costs_no_other_tenant() {
    let (report, store) = salvage(&damaged(&closed_store().0, (TENANT, 0), HEADER_BYTES).0);
    assert_eq!((lost(&report), report.gaps.len()), (vec![], 1));
    let [acme, zenith] = ["acme", "zenith"].map(|name| store.ok(store.jobs().tenant(name)));
    assert_eq!((acme.has_own_config, acme.depth, zenith.config), (false, 2, config()));
}

#[test]
fn a_joining_that_is_half_lost_may_repeat_its_message_but_never_loses_it() {
    for (record, copies) in [((MESSAGE, 0), 1), ((MESSAGE | ERASES, 0), 2)] {
        let (report, store) = salvage(&damaged(&closed_store().0, record, 0).0);
        assert_eq!(lost(&report), [], "{record:?}");
        assert_eq!(store.drain(), vec!["A1"; copies], "{record:?}");
    }
}
