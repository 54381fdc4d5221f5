//! `laneq groups`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Group, GroupList};

use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::Output;
use crate::store::Access;
use crate::table::{Table, shorten};
use crate::units::time;

#[derive(Args)]
pub(crate) struct Groups {
    /// A FIFO queue
    queue: String,
    /// Only this group
    #[arg(long, conflicts_with_all = ["blocked", "limit"])]
    group: Option<String>,
    /// Leave out the groups that are ready
    #[arg(long)]
    blocked: bool,
    /// The most groups to list, up to 10000
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
}

impl Run for Groups {
    fn access(&self) -> Access {
        Access::Read
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, blocked: blocked_only, limit } = self;
        let request = api::Groups { queue, group: group.clone(), blocked_only, limit: Some(limit) };
        let list = client.call(request).await?;
        if let Some(group) = group.as_ref().filter(|_| list.groups.is_empty()) {
            return Err(super::no_messages(group));
        }
        let head = group.and(list.groups.first()).and_then(|group| group.head.as_ref());
        let version = head.map(|head| format!("\nHead version, for --if-head: {}", head.version));
        output.show(&list, |GroupList { groups }| match groups.len() {
            0 => format!("No {}groups.", if blocked_only { "blocked " } else { "" }),
            listed if listed == limit => {
                format!("{}\nThere may be more; raise --limit.", table(groups))
            }
            _ => table(groups) + &version.unwrap_or_default(),
        })?;
        Ok(Exit::Done)
    }
}

fn table(groups: &[Group]) -> String {
    let headings = [
        "GROUP",
        "TENANT",
        "STATE",
        ">DEPTH",
        ">HEAD AGE",
        ">ATTEMPTS",
        ">LEASED FOR",
        "UNTIL",
        "LAST ERROR",
    ];
    let rows = groups.iter().map(|group| {
        let of_head = |read: fn(&api::Head) -> Option<String>| {
            group.head.as_ref().and_then(read).unwrap_or_default()
        };
        [
            group.name.clone(),
            of_head(|head| head.tenant.clone()),
            group.state.replace('_', " "),
            group.depth.to_string(),
            of_head(|head| Some(time(head.age_seconds))),
            of_head(|head| Some(head.attempts.to_string())),
            of_head(|head| head.lease_age_seconds.map(time)),
            of_head(|head| head.blocked_until.map(|until| format!("{until:.0}"))),
            of_head(|head| head.last_error.as_deref().map(|error| shorten(error, 80))),
        ]
    });
    let held = groups.iter().filter(|group| group.state == "held");
    let reasons =
        std::collections::BTreeSet::from_iter(held.filter_map(|group| group.reason.as_ref()));
    let notes = reasons.into_iter().map(|reason| format!("\n{reason}\n"));
    format!("{}{}", Table::new(headings, rows), String::from_iter(notes))
}
