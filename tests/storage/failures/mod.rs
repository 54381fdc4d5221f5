//! Ways in which other queues and databases have lost data.

mod atomicity;
mod bulk_work;
mod cancellation;
mod clocks;
mod corruption;
mod directory_sync;
mod disk_full;
mod early_reply;
mod failed_sync;
mod interruption;
mod misplaced_data;
mod other_versions;
mod overlaps;
mod padding;
mod receipts;
mod second_opener;
mod slow_commits;
mod teardown;
mod torn_tail;
mod transactions;
mod unreadable_bodies;
mod unsynced_replay;
