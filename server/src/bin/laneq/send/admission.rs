//! Checks for messages that the queue would refuse even if it were empty.
//!
//! The queue refuses an invalid message alone and takes the later ones of its group, so its rules
//! have to be applied before anything is sent.

use laneq::limits;
use laneq_server::api::{self, Outgoing, Settings};

/// What `QueueConfig::max_backlog_bytes` counts on top of the text of a message, of an attribute,
/// and of a message that has a tenant, is scheduled, expires or supersedes.
const MESSAGE_OVERHEAD: usize = 200;
const ATTRIBUTE_OVERHEAD: usize = 64;
const OPTIONS_OVERHEAD: usize = 128;

pub struct Admission {
    pub queue: String,
    settings: Settings,
    /// The bytes of a request that are left for its messages.
    pub request_room: usize,
}

impl Admission {
    pub fn new(queue: String, settings: Settings) -> Self {
        let empty = api::Send { queue: queue.clone(), messages: Vec::new() };
        Self { queue, settings, request_room: api::REQUEST_BYTES - json_bytes(&empty) }
    }

    pub fn is_fifo(&self) -> bool {
        self.settings.kind == "fifo"
    }

    /// Whether sending the message twice in quick succession would enqueue it once.
    pub fn deduplicates(&self, message: &Outgoing) -> bool {
        let has_key = message.dedup_id.is_some() || self.settings.content_dedup;
        has_key && self.settings.dedup_window_seconds > 0.0
    }

    /// Returns the bytes that the message takes in a request.
    pub fn check(&self, message: &Outgoing) -> Result<usize, String> {
        let Settings { require_dedup_id, content_dedup, max_body_bytes, .. } = self.settings;
        if self.is_fifo() && message.group.is_none() {
            let remedy = "give it one with --group, or in a file --group-column";
            return Err(format!("it has no group, which a FIFO queue needs; {remedy}"));
        }
        if !self.is_fifo() && message.dedup_id.is_some() {
            return Err("a standard queue does not deduplicate; leave out the ID".into());
        }
        if require_dedup_id && !content_dedup && message.dedup_id.is_none() {
            let remedy = "give it one with --dedup-id, or in a file --dedup-id-column";
            return Err(format!("it has no ID, and this queue requires one; {remedy}"));
        }
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let [group, id, tenant, body] =
            [&message.group, &message.dedup_id, &message.tenant, &message.body].map(length);
        let attributes = message.attributes.iter().map(|(name, value)| {
            ATTRIBUTE_OVERHEAD + name.len() + value.as_str().map_or(0, str::len)
        });
        let has_options = message.tenant.is_some()
            || message.enqueue_at.is_some()
            || message.expires_after_seconds.is_some()
            || message.supersede;
        let options = if has_options { OPTIONS_OVERHEAD + tenant } else { 0 };
        let weight = MESSAGE_OVERHEAD + group + id + body + options + attributes.sum::<usize>();
        let group_room = if self.is_fifo() { self.settings.max_group_bytes } else { u64::MAX };
        let in_request = json_bytes(message) + ",".len();
        for (part, bytes, most, limit) in [
            ("its group is", group, limits::GROUP_BYTES as u64, "the limit"),
            ("its ID is", id, limits::DEDUP_ID_BYTES as u64, "the limit"),
            ("its tenant is", tenant, limits::TENANT_BYTES as u64, "the limit"),
            ("its body is", body, max_body_bytes, "--max-body-bytes"),
            ("it counts as", weight, self.settings.max_backlog_bytes, "--max-backlog-bytes"),
            ("it counts as", weight, group_room, "--max-group-bytes"),
            ("as JSON it is", in_request, self.request_room as u64, "the room in a request"),
        ] {
            if bytes as u64 > most {
                return Err(format!("{part} {bytes} bytes, and {limit} is {most}; shorten it"));
            }
        }
        Ok(in_request)
    }
}

fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).expect("the API's keys are strings").len()
}
