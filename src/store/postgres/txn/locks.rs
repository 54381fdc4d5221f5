//! The opening of a transaction: all its locks and reads, in one call of the routine `open`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::advance::read_tails;
use super::ring::Place;
use super::tenants::read_tenants;
use super::{BoxFuture, Claimed, Lane, LaneId, Opened, Tenant, Txn};
use crate::error::Error;
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::store::postgres::database::{Abort, Fields, Name, Number, Query, TxnResult};
use crate::store::postgres::queue::{PgQueue, Version};
use crate::sys::time::Time;

/// The most content that a receive reads before it knows which messages it takes.
const READ_AHEAD_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(crate) struct LockSet {
    /// The queues to open, each with any settings that its lanes and keys were worked out from.
    queues: BTreeMap<i32, Option<Arc<Version>>>,
    /// These groups are locked whether they exist or not.
    pub(crate) lanes: BTreeSet<LaneId>,
    pub(crate) keys: BTreeSet<(i32, Fingerprint)>,
    /// The groups whose last messages are read, and the tenants that are.
    pub(super) tails: BTreeSet<LaneId>,
    pub(super) tenants: BTreeSet<(i32, Name)>,
    pub(crate) sequences: u64,
    pub(crate) claim: Claim,
    /// No head is expected to leave, so the messages behind the heads of `lanes` are not read.
    pub(crate) keeps_heads: bool,
    /// Nothing is added to `lanes`, so one that has no row needs no lock.
    pub(crate) adds_no_rows: bool,
    /// Nothing is added to the queue or its history, so what counts against its limits is not read.
    pub(crate) skips_usage: bool,
}

/// The ready groups to take from a queue, among those that nobody has locked.
#[derive(Clone, Default)]
pub(crate) struct Claim {
    pub(crate) queue: i32,
    /// Takes the lock of the queue's limits, under which no other transaction leases a message.
    pub(crate) has_limits: bool,
    /// How many tenants with ready groups to read from the ring, from its front or `after` a turn.
    pub(crate) places: u64,
    pub(crate) after: Option<i64>,
    /// With no `places`, the tenants to take groups from.
    pub(crate) tenants: Vec<Name>,
    /// How many groups to share out among the `places`, or to take from each of the `tenants`.
    pub(crate) groups: u64,
    /// Whether the queue is of the kind whose groups can jump the line.
    pub(crate) has_jumps: bool,
    /// The most messages to read from one group, and from them all.
    pub(crate) run: u64,
    pub(crate) messages: u64,
}

impl LockSet {
    pub(crate) fn lanes(lanes: impl IntoIterator<Item = LaneId>) -> Self {
        Self { lanes: lanes.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn add_queue(&mut self, number: i32) {
        self.queues.entry(number).or_default();
    }

    /// Returns the latest settings that this process knows. If they prove to be out of date, the
    /// transaction starts again.
    pub(crate) fn assume(&mut self, queue: &PgQueue) -> Arc<Version> {
        self.queues.entry(queue.number).or_default().get_or_insert_with(|| queue.version()).clone()
    }
}

impl Txn<'_> {
    /// Takes `locks`, which a transaction on groups must do first. Returns what its claim has
    /// found.
    pub(crate) fn open(&mut self, mut locks: LockSet) -> BoxFuture<'_, TxnResult<Claimed>> {
        Box::pin(async move {
            locks.lanes.extend(&self.learnt.lanes);
            locks.lanes.iter().for_each(|lane| _ = locks.queues.entry(lane.queue).or_default());
            // The groups that an earlier try has asked for are where its dead letters go.
            locks.skips_usage &= self.learnt.lanes.is_empty();
            // A user's old snapshot can miss a row, which only an attempt to make it reveals.
            locks.adds_no_rows &= self.learnt.lanes.is_empty() && !self.conn.is_lent();
            let known = self.known_versions(locks.queues.keys().copied());
            let open = Some(self.open_query(&locks, &known));
            let [opened, tails, tenants] = self
                .exchange([open, read_tails(&locks.tails), read_tenants(&locks.tenants)])
                .await?;
            let row = opened.first().ok_or_else(|| Error::impossible("a query returned no row"))?;
            let mut found: Fields<'_> = row.get(0)?;
            self.observe(found.take()?)?;
            self.sequences = found.take_all()?.into_iter().map(|Number(number)| number).collect();
            self.take_queues(known, &mut found)?;
            self.take_locked(&locks.lanes, &mut found)?;
            let claimed = self.take_claimed(&mut found)?;
            for (number, assumed) in locks.queues {
                if let (Some(assumed), Ok(opened)) = (assumed, self.queue(number))
                    && assumed.number != opened.version.number
                {
                    return Err(Abort::Again);
                }
            }
            self.take_tails(&tails)?;
            self.take_tenants(&tenants)?;
            self.take_keys(found.take_all()?).await?;
            Ok(claimed)
        })
    }

    /// Makes a further claim on a queue that is open.
    pub(super) async fn claim(&mut self, claim: Claim) -> TxnResult<Claimed> {
        let locks = LockSet { claim, ..LockSet::default() };
        let row = self.row(self.open_query(&locks, &BTreeMap::new())).await?;
        let mut found: Fields<'_> = row.get(0)?;
        let (_time, _numbers) = (found.take::<Time>()?, found.take_all::<Number>()?);
        self.take_queues(BTreeMap::new(), &mut found)?;
        self.take_locked(&locks.lanes, &mut found)?;
        self.take_claimed(&mut found)
    }

    /// Opens more queues. One that does not exist stays unknown to [`queue`](Self::queue).
    pub(crate) async fn open_queues(
        &mut self,
        numbers: impl IntoIterator<Item = i32>,
    ) -> TxnResult<()> {
        let numbers = numbers.into_iter().filter(|number| !self.queues.contains_key(number));
        let known = self.known_versions(numbers);
        if !known.is_empty() {
            let row = self.row(self.open_query(&LockSet::default(), &known)).await?;
            let mut found: Fields<'_> = row.get(0)?;
            let (_time, _numbers) = (found.take::<Time>()?, found.take_all::<Number>()?);
            self.take_queues(known, &mut found)?;
        }
        Ok(())
    }

    /// Starts the transaction again with `lanes` among its first locks, unless it has them all.
    pub(crate) fn require(&mut self, lanes: impl IntoIterator<Item = LaneId>) -> TxnResult<()> {
        let missing = Vec::from_iter(lanes.into_iter().filter(|id| !self.lanes.contains_key(id)));
        self.learnt.lanes.extend(&missing);
        if missing.is_empty() { Ok(()) } else { Err(Abort::Again) }
    }

    /// Takes `count` sequence numbers, in place of any that are left. Returns the last.
    pub(crate) async fn reserve_sequences(&mut self, count: usize) -> TxnResult<u64> {
        let numbers = "SELECT ARRAY (SELECT nextval('laneq.numbers') FROM generate_series(1, $1))";
        let numbers: Vec<Number> = self.row(query!(numbers, Number(count as u64))).await?.get(0)?;
        self.sequences = numbers.iter().map(|number| number.0).collect();
        Ok(self.sequences.back().copied().unwrap_or(0))
    }

    fn known_versions(&self, numbers: impl Iterator<Item = i32>) -> BTreeMap<i32, Option<Opened>> {
        let handles = self.store.queues.lock();
        let known =
            |handle: &Arc<PgQueue>| Opened { handle: handle.clone(), version: handle.version() };
        numbers.map(|number| (number, handles.get(&number).map(known))).collect()
    }

    fn open_query(&self, locks: &LockSet, known: &BTreeMap<i32, Option<Opened>>) -> Query {
        let Claim {
            queue,
            has_limits,
            places,
            after,
            ref tenants,
            groups,
            has_jumps,
            run,
            messages,
        } = locks.claim;
        let version = |known: &Option<Opened>| known.as_ref().map_or(0, |one| one.version.number);
        let position = |queue| known.range(..=queue).count() as i32;
        let open = query!(
            "SELECT record_send(laneq.open($1,$2,$3,$4,$5,$6,$7,$8,$9,$10,$11,$12,$13,$14,$15,$16,\
             $17,$18,$19,$20,$21))",
            self.store.schema.lock,
            i32::try_from(locks.sequences).unwrap_or(i32::MAX),
            !locks.skips_usage,
            !locks.keeps_heads,
            !locks.adds_no_rows && !locks.lanes.is_empty(),
        );
        open.with(columns!(known.iter(), |queue| [*queue.0, version(queue.1)]))
            .with(columns!(locks.lanes.iter(), |id| [position(id.queue), id.key]))
            .with(columns!(locks.keys.iter(), |key| [key.0, key.1]))
            .with(params![queue, has_limits, Number(places), after, tenants.clone()])
            .with(params![Number(groups), has_jumps, Number(run), Number(messages)])
            .with(params![Number(READ_AHEAD_BYTES / messages.max(1))])
            .routine()
    }

    /// Takes the queues that have changed since `known`, and then the usage of all.
    fn take_queues(
        &mut self,
        mut known: BTreeMap<i32, Option<Opened>>,
        found: &mut Fields<'_>,
    ) -> TxnResult<()> {
        for mut changed in found.take_all::<Fields<'_>>()? {
            let number = changed.take()?;
            if let Some(settings) = changed.take()? {
                let (handle, version) = self.store.adopt_queue(number, settings)?;
                known.insert(number, Some(Opened { handle, version }));
                continue;
            }
            known.remove(&number);
            if !self.conn.is_lent() {
                self.store.forget_queue(number);
            }
        }
        self.queues.extend(known.into_iter().filter_map(|(number, one)| Some((number, one?))));
        self.usage.read_usage(found.take_all()?)
    }

    /// Takes the rows that have been made, and then those that were there.
    fn take_locked(&mut self, lanes: &BTreeSet<LaneId>, found: &mut Fields<'_>) -> TxnResult<()> {
        self.lanes.reserve(lanes.len());
        for mut made in found.take_all::<Fields<'_>>()? {
            let (row_id, id) = (made.take()?, LaneId { queue: made.take()?, key: made.take()? });
            self.lanes.insert(id, Lane { row_id, ..Lane::empty() });
        }
        for mut group in found.take_all()? {
            let (id, lane) = Lane::unpack(&mut group)?;
            self.lanes.insert(id, lane);
        }
        for &id in lanes {
            self.last_mark += 1;
            self.lanes.entry(id).or_insert_with(Lane::empty).mark = self.last_mark;
        }
        Ok(())
    }

    /// Takes the places of the ring, the groups that were locked, and the messages behind heads.
    fn take_claimed(&mut self, found: &mut Fields<'_>) -> TxnResult<Claimed> {
        let (places, has_more) = (found.take_all()?, found.take::<Option<bool>>()?);
        let tenants =
            found.take_all()?.into_iter().map(Tenant::unpack).collect::<TxnResult<_>>()?;
        let places = places.into_iter().map(|place| Place::unpack(place, &tenants));
        let mut claimed = Claimed {
            places: has_more.map(|_| places.collect()).transpose()?,
            has_more_places: has_more == Some(true),
            share: found.take::<Option<Number>>()?.unwrap_or_default().0,
            groups: Vec::new(),
        };
        // Each group is followed by the content of its head.
        for mut group in found.take_all()? {
            let (id, lane) = Lane::unpack(&mut group)?;
            let (head, content) = (lane.stored.head.0.cast_signed(), group.take::<Option<_>>()?);
            self.read_ahead.extend(content.map(|content| ((id, head), content)));
            claimed.groups.push((id, lane.stored.tenant.clone()));
            self.take_in((id, lane));
        }
        self.take_followers(found.take_all()?)?;
        Ok(claimed)
    }

    fn take_followers(&mut self, messages: Vec<Fields<'_>>) -> TxnResult<()> {
        for mut message in messages {
            let id = LaneId { queue: message.take()?, key: message.take()? };
            let (sequence, mut entry) = (message.take::<i64>()?, message.take()?);
            let is_unread = |lane: &&mut Lane| lane.last_read < sequence.cast_unsigned();
            if let Some(lane) = self.lanes.get_mut(&id).filter(is_unread) {
                lane.extend_front(&mut entry).ok_or_else(|| Abort::unreadable("messages"))?;
            }
            let content = message.take::<Option<_>>()?;
            self.read_ahead.extend(content.map(|content| ((id, sequence), content)));
        }
        Ok(())
    }

    async fn take_keys(&mut self, rows: Vec<Fields<'_>>) -> TxnResult<()> {
        let mut expired = Vec::new();
        for mut row in rows {
            let (key, Number(sequence)) = ((row.take()?, row.take()?), row.take()?);
            if self.now < row.take::<Time>()? {
                self.keys.insert(key, sequence);
            } else {
                expired.push(key);
            }
        }
        if expired.is_empty() {
            return Ok(());
        }
        // These expired keys have not been swept yet, and would conflict with the new ones.
        let delete = query_rows!(
            "DELETE FROM laneq.keys USING unnest($1::int4[], $2::uuid[]) old (queue, hash)
             WHERE owner = queue AND key = hash AND expires_at <= $3 RETURNING owner",
            expired.iter(),
            |key| [key.0, key.1],
            self.now,
        );
        for row in self.rows(delete).await? {
            self.changes.counts.subtract(row.get(0)?, Counter::Keys, 1);
        }
        Ok(())
    }
}
