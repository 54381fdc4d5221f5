//! A real file system that is full, frozen or read-only.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{depth, stop};
use crate::client::{Connection, Request};
use crate::servers::{Home, Process, wait_until};

/// 64 MiB of ext4, at `disk` in a home.
struct Mount(PathBuf);

impl Mount {
    fn new(home: &Home) -> Self {
        File::create(home.path("image")).unwrap().set_len(64 << 20).unwrap();
        let mount = Self(home.path("disk"));
        assert!(mount.shell("mkfs.ext4 -q -m 0 image && mkdir disk && mount -o loop image disk"));
        mount
    }

    fn shell(&self, script: &str) -> bool {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.0.parent().unwrap());
        shell.output().unwrap().status.success()
    }

    /// Takes every block that is free, as another program could.
    fn fill(&self) {
        assert!(
            !self.shell("cat /dev/zero >>disk/filler; sync -f disk; cat /dev/zero >>disk/filler")
        );
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.shell("umount --lazy disk");
    }
}

/// A process that writes to a frozen file system cannot even be killed.
struct Frozen<'a>(&'a Mount);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.0.shell("fsfreeze --unfreeze disk");
    }
}

fn serve(home: &Home) -> Process {
    let server = home.serve("--data disk/store");
    Request::create_queue("q").to(server.address).ok();
    server
}

/// Returns whether it was taken.
fn send(server: &Process) -> bool {
    let reply = Request::send("q", &"x".repeat(200_000)).to(server.address);
    assert!(reply.status == 200 || reply.body.contains("disk is full"), "{reply:?}");
    reply.status == 200
}

fn drain(server: &Process) -> usize {
    let take = || {
        let reply = Request::receive("q", 0).to(server.address).json();
        let handle = reply["Messages"][0]["ReceiptHandle"].as_str()?;
        let delete = json!({ "QueueUrl": "q", "ReceiptHandle": handle });
        Some(Request::json("DeleteMessage", delete).to(server.address).ok().len())
    };
    std::iter::from_fn(take).count()
}

fn health(server: &Process) -> u16 {
    Request::get("/health").to(server.address).status
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_disk_refuses_sends_and_the_store_still_opens_drains_and_recovers() {
    let home = Home::new();
    let (disk, server) = (Mount::new(&home), serve(&home));
    let sent = (0..).take_while(|_| send(&server)).count();
    assert!(sent > 150 && health(&server) == 200, "{sent}");
    drop(server);

    disk.fill();
    let server = serve(&home);
    assert!(!send(&server));
    assert_eq!(drain(&server), sent);
    wait_until("it takes sends again", || send(&server));
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_backup_that_does_not_fit_leaves_the_store_running_and_nothing_that_opens() {
    let home = Home::new();
    let (_disk, server) = (Mount::new(&home), serve(&home));
    assert!((0..150).all(|_| send(&server)));
    let (status, said) = home.run(&format!("backup monday --server http://{}", server.address));
    assert!(status == 1 && said.contains("are free"), "{said}");
    assert!(send(&server));
    let (status, said) = home.run("create q --data disk/store/backups/monday");
    assert!(status == 3 && said.contains("was not finished"), "{said}");
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_frozen_disk_shows_in_health_and_to_the_doctor_until_it_thaws() {
    let home = Home::new();
    let (disk, server) = (Mount::new(&home), serve(&home));
    let frozen = Frozen(&disk);
    assert!(disk.shell("fsfreeze --freeze disk"));
    let mut waiting = Connection::begin(server.address, &Request::send("q", "late").bytes());
    wait_until("it is unhealthy", || health(&server) == 503);
    let (status, said) = home.run(&format!("doctor --server http://{}", server.address));
    assert!(status == 3 && said.contains("disk stalled"), "{said}");

    drop(frozen);
    waiting.reply().unwrap().ok();
    wait_until("it is healthy", || health(&server) == 200);
    assert_eq!(depth(&server), 1);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_store_on_a_read_only_mount_can_be_verified_looked_at_and_copied() {
    let home = Home::new();
    let (disk, server) = (Mount::new(&home), serve(&home));
    Request::send("q", "kept").to(server.address).ok();
    stop(server);
    assert!(disk.shell("mount -o remount,ro disk"));
    for (line, expected) in [
        ("verify disk/store", "is whole"),
        ("peek q --data disk/store", "kept"),
        ("backup copy --data disk/store", "Copied"),
        ("salvage disk/store salvaged", "saved: 1"),
    ] {
        let (status, said) = home.run(line);
        assert!(status == 0 && said.contains(expected), "{line}: {said}");
    }
}

#[test]
fn a_segment_that_is_deleted_shows_in_health_and_to_the_doctor() {
    let home = Home::new();
    let server = serve(&home);
    assert_eq!(health(&server), 200);
    fs::remove_file(home.path("disk/store/0000000001.log")).unwrap();
    assert_eq!(health(&server), 503);
    let (status, said) = home.run(&format!("doctor --server http://{}", server.address));
    assert!(status == 3 && said.contains("store damaged") && said.contains("missing"), "{said}");
}
