//! Reading a queue's tenants, and the changes to their rows and to their places in the ring.

use std::collections::{BTreeMap, BTreeSet};

use super::Txn;
use super::changes::Changes;
use crate::codec;
use crate::error::Result;
use crate::rules::tenant::{RateLog, SavedTenant};
use crate::store::postgres::counters::TenantSize;
use crate::store::postgres::database::{Abort, Fields, Name, Number, Query, Row, TxnResult};
use crate::store::postgres::queue::Version;
use crate::sys::time::Time;
use crate::types::tenant::{SHARED_TENANT, TenantConfig};

/// Logs that limit nothing are deleted at multiples of this, so that many share one timer.
const TIDYING_MILLIS: u64 = 1000;

#[derive(Clone, Default)]
pub(crate) struct Tenant {
    pub(crate) saved: SavedTenant,
    pub(crate) size: TenantSize,
}

impl Tenant {
    /// Takes a row of the routine `tenants_of`.
    pub(crate) fn unpack(mut fields: Fields<'_>) -> TxnResult<(Name, Self)> {
        let name = fields.take()?;
        let size =
            TenantSize { messages: fields.take()?, bytes: fields.take()?, leases: fields.take()? };
        Ok((name, Self { size, ..Self::from_saved(fields.take()?)? }))
    }

    /// Decodes the column `saved`, if the tenant has a row.
    pub(crate) fn from_saved(value: Option<&[u8]>) -> TxnResult<Self> {
        let decode = |value| codec::get_tenant(value).ok_or_else(|| Abort::unreadable("tenants"));
        let saved = value.map(decode).transpose()?.unwrap_or_default().1;
        Ok(Self { saved, size: TenantSize::default() })
    }

    pub(crate) fn config<'a>(&'a self, version: &'a Version) -> &'a TenantConfig {
        self.saved.own_config.as_ref().unwrap_or(version.tenant_defaults())
    }

    pub(crate) fn leases(&self) -> u64 {
        self.size.leases.max(0).cast_unsigned()
    }

    pub(crate) fn allowance(&self, version: &Version, now: Time) -> u64 {
        self.config(version).allowance(self.leases(), &self.saved.rate_log, now)
    }

    /// Whether its rate alone allows it nothing at `now`.
    pub(super) fn is_at_rate(&self, version: &Version, now: Time) -> bool {
        self.config(version).allowance(0, &self.saved.rate_log, now) == 0
    }

    /// When its rate next allows it more, or if that allows it some now, when its log can go.
    fn due_at(&self, version: &Version, now: Time) -> Option<Time> {
        let (config, log) = (self.config(version), &self.saved.rate_log);
        if self.is_at_rate(version, now) {
            return log.next_change(config).finite();
        }
        let end = RateLog(vec![*log.0.last()?]).next_change(config);
        Some(Time::from_millis(end.millis_rounded_up().next_multiple_of(TIDYING_MILLIS)))
    }
}

/// What one call of the routine `write_tenants` does.
#[derive(Default)]
pub(super) struct TenantWrites {
    saved: Vec<TenantRow>,
    /// These places stay in the ring. Those that move go to its back in this order.
    pub(super) served: Vec<ServedPlace>,
    /// The turns of the places to delete.
    pub(super) gone: Vec<i64>,
    /// These tenants keep a place only if they prove to have a ready group, and fewer leases than
    /// the number given.
    pub(super) rechecked: BTreeMap<Name, u64>,
    /// These tenants must have a place.
    offered: BTreeSet<Name>,
}

struct TenantRow {
    name: Name,
    /// `None` deletes the row.
    value: Option<Vec<u8>>,
    has_config: bool,
    due_at: Option<Time>,
}

pub(super) struct ServedPlace {
    /// `None` if the place is the shared tenant's, and has no row yet.
    pub(super) turn: Option<i64>,
    pub(super) turns_taken: i32,
    pub(super) has_moved: bool,
}

impl TenantWrites {
    pub(super) fn into_query(mut self, queue: i32, is_own: bool) -> Query {
        query!(
            "SELECT laneq.write_tenants($1,$2,$3,$4,$5,$6,$7,$8,$9,$10,$11,$12,$13)",
            queue,
            is_own
        )
        .with(columns!(self.saved.iter_mut(), |row| [
            std::mem::take(&mut row.name),
            row.value.take(),
            row.has_config,
            row.due_at,
        ]))
        .with(columns!(self.served.iter(), |one| [one.turn, one.turns_taken, one.has_moved]))
        .with(params![self.gone])
        .with(columns!(self.rechecked.iter(), |one| [one.0.clone(), Number(*one.1)]))
        .with(params![Vec::from_iter(self.offered)])
        .routine()
    }
}

impl Changes {
    pub(super) fn tenants_of(&mut self, queue: i32) -> &mut TenantWrites {
        self.tenants.entry(queue).or_default()
    }

    /// Gives a tenant a place in the ring, unless it has one. Receives always look at the shared
    /// tenant, so a queue with no other writes nothing.
    pub(crate) fn offer_place(&mut self, queue: i32, tenant: &str) {
        if tenant != SHARED_TENANT {
            self.tenants_of(queue).offered.insert(tenant.into());
        }
    }

    /// Lets receives look again at a tenant whose limit may have lifted.
    pub(crate) fn reconsider(&mut self, queue: i32, tenant: &str) {
        self.tenants_of(queue).rechecked.insert(tenant.into(), u64::MAX);
        self.effects.note_all_ready(queue);
    }
}

/// Reads tenants, each of which is given with its queue.
pub(super) fn read_tenants(tenants: &BTreeSet<(i32, Name)>) -> Option<Query> {
    (!tenants.is_empty()).then(|| {
        let read = query_rows!(
            "SELECT queue, laneq.read_tenants(queue, array_agg(name))
             FROM unnest($1::int4[], $2::bytea[]) wanted (queue, name) GROUP BY queue",
            tenants.iter(),
            |tenant| [tenant.0, tenant.1.clone()],
        );
        read.routine()
    })
}

impl Txn<'_> {
    pub(crate) async fn read_tenants(&mut self, tenants: &BTreeSet<(i32, Name)>) -> TxnResult<()> {
        let Some(read) = read_tenants(tenants) else { return Ok(()) };
        let rows = self.rows(read).await?;
        self.take_tenants(&rows)
    }

    /// Takes the rows of [`read_tenants`].
    pub(super) fn take_tenants(&mut self, rows: &[Row]) -> TxnResult<()> {
        for row in rows {
            for fields in row.get::<Vec<Fields<'_>>>(1)? {
                let (name, tenant) = Tenant::unpack(fields)?;
                self.tenants.insert((row.get(0)?, name), tenant);
            }
        }
        Ok(())
    }

    /// A tenant that has been read, as it was before this transaction's changes.
    pub(crate) fn tenant(&self, queue: i32, name: &str) -> Tenant {
        self.tenants.get(&(queue, name.into())).cloned().unwrap_or_default()
    }

    pub(super) fn admit_for_tenant(&self, queue: i32, name: &str, weight: u32) -> Result<()> {
        let tenant = self.tenant(queue, name);
        let holds = tenant.size.bytes + self.changes.counts.tenant_bytes(queue, name);
        tenant
            .config(&self.queue(queue)?.version)
            .admit(name, weight, || holds.max(0).cast_unsigned())
    }

    /// Writes a tenant's settings and its log, and sets its timer. The transaction must have the
    /// queue's exclusive lock, or the lock of its limits.
    pub(crate) fn save_tenant(&mut self, queue: i32, name: &str, mut tenant: Tenant) -> Result<()> {
        let version = self.queue(queue)?.version.clone();
        let config = tenant.config(&version).clone();
        tenant.saved.rate_log.forget_old(&config, self.now);
        let value = (tenant.saved != SavedTenant::default()).then(|| {
            let mut value = Vec::new();
            codec::put_tenant(&mut value, name, &tenant.saved);
            value
        });
        let (has_config, due_at) =
            (tenant.saved.own_config.is_some(), tenant.due_at(&version, self.now));
        self.changes.effects.note_due(due_at.unwrap_or(Time::NEVER));
        let row = TenantRow { name: name.into(), value, has_config, due_at };
        self.changes.tenants_of(queue).saved.push(row);
        Ok(())
    }

    /// Must come before a tenant's old deliveries are forgotten. If those filled its rate, a receive
    /// may have taken its place away, and others may wait.
    pub(crate) fn note_end_of_rate(
        &mut self,
        queue: i32,
        name: &str,
        tenant: &Tenant,
    ) -> Result<()> {
        let version = &self.queue(queue)?.version;
        if tenant.is_at_rate(version, Time::ZERO) && !tenant.is_at_rate(version, self.now) {
            self.changes.reconsider(queue, name);
        }
        Ok(())
    }
}
