//! The binary on a machine that misbehaves. These tests need libfaketime, or root to mount small
//! file systems of their own: `unshare --mount cargo test --test serve -- --ignored system::`.

mod clocks;
mod disks;

use crate::client::Request;
use crate::servers::Process;

fn depth(server: &Process) -> u64 {
    let reply = Request::attributes("q").to(server.address).json();
    reply["Attributes"]["ApproximateNumberOfMessages"].as_str().unwrap().parse().unwrap()
}

fn stop(server: Process) {
    server.signal("TERM");
    server.exits_cleanly();
}
