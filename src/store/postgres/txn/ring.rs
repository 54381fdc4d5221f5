//! Whose turn it is: a weighted round robin over the tenants that have ready groups.
//!
//! The table `places` is the ring. A transaction that makes a group ready sees to it that the group's
//! tenant has a place. A receive reads only the front of the ring, and takes the place of a tenant
//! away when its turn finds it with no ready group, or at a limit. The shared tenant never leaves,
//! and needs no row while it is alone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hashbrown::HashSet;

use super::tenants::{ServedPlace, Tenant};
use super::{Claim, LaneId, Txn};
use crate::store::postgres::database::{Fields, Name, TxnResult};
use crate::store::postgres::queue::Version;
use crate::types::tenant::SHARED_TENANT;

/// What a [`Claim`] has found.
#[derive(Default)]
pub(crate) struct Claimed {
    /// The next places of the ring. `None` if the queue has no ring, or the claim named its tenants.
    pub(super) places: Option<Vec<Place>>,
    pub(super) has_more_places: bool,
    /// The most groups that were locked for each tenant.
    pub(super) share: u64,
    pub(super) groups: Vec<(LaneId, Name)>,
}

#[derive(Default)]
pub(super) struct Place {
    name: Name,
    /// `None` if it is the shared tenant's, and has no row.
    turn: Option<i64>,
    /// The turns that the tenant has taken since it came to the front, as stored and as they are.
    stored_turns_taken: i32,
    turns_taken: i32,
    has_moved: bool,
    tenant: Tenant,
    /// The tenant's ready groups that are locked, and have not had their turns.
    groups: VecDeque<LaneId>,
    /// How many of its groups have been locked, and whether it may have others.
    locked: u64,
    may_have_more: bool,
    has_delivered: bool,
}

impl Place {
    /// Takes a record of the routine `next_places`. `tenants` have the counts of leases.
    pub(super) fn unpack(
        mut fields: Fields<'_>,
        tenants: &BTreeMap<Name, Tenant>,
    ) -> TxnResult<Self> {
        let (turn, name, turns_taken) = (fields.take()?, fields.take()?, fields.take()?);
        let (may_have_more, mut tenant) = (fields.take()?, Tenant::from_saved(fields.take()?)?);
        tenant.size = tenants.get(&name).map(|tenant| tenant.size).unwrap_or_default();
        let stored_turns_taken = turns_taken;
        Ok(Self {
            name,
            turn,
            stored_turns_taken,
            turns_taken,
            tenant,
            may_have_more,
            ..Self::default()
        })
    }

    fn is_shared(&self) -> bool {
        self.name.0 == SHARED_TENANT
    }
}

/// A group whose turn it is, and how many messages its tenant may have leased.
pub(crate) struct Turn {
    pub(crate) group: LaneId,
    pub(crate) allowance: u64,
}

/// The part of a queue's ring that one transaction has read.
pub(crate) struct Ring {
    /// `groups` is how many groups are still to be handed out.
    claim: Claim,
    version: Arc<Version>,
    places: VecDeque<Place>,
    /// How many places at the front have not moved. The places that are unread come after these.
    unmoved: usize,
    has_unread_places: bool,
    names: HashSet<Name>,
    locked: HashSet<LaneId>,
}

impl Ring {
    pub(crate) fn new(claim: Claim, mut claimed: Claimed, txn: &mut Txn<'_>) -> TxnResult<Self> {
        let mut ring = Self {
            version: txn.queue(claim.queue)?.version.clone(),
            claim,
            places: VecDeque::new(),
            unmoved: 0,
            has_unread_places: false,
            names: HashSet::new(),
            locked: HashSet::new(),
        };
        claimed
            .places
            .get_or_insert_with(|| vec![Place { may_have_more: true, ..Place::default() }]);
        ring.take_in(claimed, txn);
        Ok(ring)
    }

    /// The groups that are locked, in about the order of their turns.
    pub(crate) fn likely_order(&self) -> Vec<LaneId> {
        let groups = self.places.iter().flat_map(|place| place.groups.iter().copied().enumerate());
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|&(round, _)| round);
        groups.into_iter().map(|(_, id)| id).collect()
    }

    /// Finds the next turn, which lasts until [`end_turn`](Self::end_turn).
    pub(crate) async fn next_turn(&mut self, txn: &mut Txn<'_>) -> TxnResult<Option<Turn>> {
        while self.claim.groups > 0 && self.seek(txn).await? {
            if let Some(place) = self.places.front()
                && let Some(&group) = place.groups.front()
            {
                return Ok(Some(Turn {
                    group,
                    allowance: place.tenant.allowance(&self.version, txn.now),
                }));
            }
            self.claim_more_groups(txn).await?;
        }
        Ok(None)
    }

    /// Passes tenants over until the one at the front has work that its limits allow. Returns false
    /// if none has.
    pub(crate) async fn seek(&mut self, txn: &mut Txn<'_>) -> TxnResult<bool> {
        loop {
            if self.unmoved == 0 && self.has_unread_places {
                self.claim.places = self.claim.places.saturating_mul(2);
                let claimed = txn.claim(self.claim.clone()).await?;
                self.take_in(claimed, txn);
                continue;
            }
            let Some(place) = self.places.front() else { return Ok(false) };
            let is_limited = place.tenant.allowance(&self.version, txn.now) == 0;
            if !is_limited && (place.may_have_more || !place.groups.is_empty()) {
                return Ok(true);
            }
            for id in &place.groups {
                txn.guard_of(*id)?.lane.is_limited = true;
            }
            if !place.is_shared() {
                self.remove_front(is_limited, txn)?;
            } else if self.places.len() > 1 || self.has_unread_places {
                self.rotate();
            } else {
                return Ok(false);
            }
        }
    }

    /// The tenant whose turn it is.
    pub(crate) fn tenant(&self) -> &str {
        self.places.front().map_or(SHARED_TENANT, |place| &place.name.0)
    }

    /// Ends a turn in which `leased` messages were leased. A group that gave none costs no turn.
    pub(crate) fn end_turn(&mut self, leased: u64, txn: &mut Txn<'_>) -> TxnResult<()> {
        let Some(place) = self.places.front_mut() else { return Ok(()) };
        place.groups.pop_front();
        self.claim.groups -= 1;
        if leased == 0 {
            return Ok(());
        }
        let config = place.tenant.config(&self.version).clone();
        if config.get_rate().is_some() {
            txn.note_end_of_rate(self.claim.queue, &place.name.0, &place.tenant)?;
            place.tenant.saved.rate_log.add(&config, leased, txn.now);
            place.has_delivered = true;
        }
        place.tenant.size.leases += leased.cast_signed();
        place.turns_taken += 1;
        // A place with no row can be added only at the back.
        let must_move = place.turn.is_none() && !place.has_moved;
        if must_move || place.turns_taken.cast_unsigned() >= config.get_weight() {
            self.rotate();
        }
        Ok(())
    }

    /// Adds what has changed to the transaction's writes.
    pub(crate) fn finish(self, txn: &mut Txn<'_>) -> TxnResult<()> {
        let (queue, is_whole) = (self.claim.queue, !self.has_unread_places);
        let is_alone = is_whole && self.places.len() == 1;
        let (mut is_in_order, mut last_turn) = (true, None);
        for place in self.places {
            // Places that have gone all the way round the ring are in their stored order again.
            is_in_order &= place.turn > last_turn && (is_whole || !place.has_moved);
            last_turn = place.turn;
            let Place { turn, turns_taken, .. } = place;
            let has_moved = place.has_moved && !is_in_order;
            if !is_alone && (has_moved || turns_taken != place.stored_turns_taken) {
                txn.changes.tenants_of(queue).served.push(ServedPlace {
                    turn,
                    turns_taken,
                    has_moved,
                });
            }
            if place.has_delivered {
                txn.save_tenant(queue, &place.name.0, place.tenant)?;
            }
        }
        Ok(())
    }

    fn rotate(&mut self) {
        if let Some(place) = self.places.pop_front() {
            self.unmoved = self.unmoved.saturating_sub(1);
            self.places.push_back(Place { turns_taken: 0, has_moved: true, ..place });
        }
    }

    /// A tenant at a limit gets a place again from the end of a lease, or from its rate's timer.
    fn remove_front(&mut self, is_limited: bool, txn: &mut Txn<'_>) -> TxnResult<()> {
        let Some(Place { name, turn, tenant, has_delivered, .. }) = self.places.pop_front() else {
            return Ok(());
        };
        self.unmoved = self.unmoved.saturating_sub(1);
        let full_at = match is_limited {
            true if tenant.is_at_rate(&self.version, txn.now) => 0,
            true => tenant.leases(),
            false => u64::MAX,
        };
        if has_delivered {
            txn.save_tenant(self.claim.queue, &name.0, tenant)?;
        }
        let writes = txn.changes.tenants_of(self.claim.queue);
        writes.gone.extend(turn);
        writes.rechecked.insert(name, full_at);
        Ok(())
    }

    /// Locks more groups of each tenant that may have some. Its own locks hide none from a
    /// transaction, so the claim covers again those that it has.
    async fn claim_more_groups(&mut self, txn: &mut Txn<'_>) -> TxnResult<()> {
        let wanting = |place: &&Place| place.may_have_more && place.groups.is_empty();
        let places = Vec::from_iter(self.places.iter().filter(wanting));
        let locked = places.iter().map(|place| place.locked).max().unwrap_or(0);
        let more = self.claim.groups.div_ceil(places.len().max(1) as u64).max(locked);
        let claim = Claim {
            places: 0,
            tenants: places.iter().map(|place| place.name.clone()).collect(),
            groups: locked.saturating_add(more.min(self.claim.groups)),
            ..self.claim.clone()
        };
        let tenants = HashSet::from_iter(claim.tenants.clone());
        let claimed = txn.claim(claim).await?;
        self.share_out(&tenants, claimed);
        Ok(())
    }

    /// Takes in the next places. Transactions that overlap can each add a place for one tenant, and
    /// only its first counts.
    fn take_in(&mut self, mut claimed: Claimed, txn: &mut Txn<'_>) {
        let (mut page, places) = (VecDeque::new(), claimed.places.take().unwrap_or_default());
        self.claim.after = Some(places.last().and_then(|last| last.turn).unwrap_or(0));
        for place in places {
            if self.names.insert(place.name.clone()) {
                page.push_back(place);
            } else {
                let writes = txn.changes.tenants_of(self.claim.queue);
                writes.gone.extend(place.turn);
                writes.rechecked.entry(place.name).or_insert(u64::MAX);
            }
        }
        let with_groups = page.iter().filter(|place| place.may_have_more);
        let tenants = with_groups.map(|place| place.name.clone()).collect();
        (self.unmoved, self.has_unread_places) = (page.len(), claimed.has_more_places);
        page.append(&mut self.places);
        self.places = page;
        self.share_out(&tenants, claimed);
    }

    /// Gives each of `tenants` the groups that a claim has locked for it.
    fn share_out(&mut self, tenants: &HashSet<Name>, claimed: Claimed) {
        let mut by_tenant = BTreeMap::<Name, Vec<LaneId>>::new();
        for (id, tenant) in claimed.groups {
            by_tenant.entry(tenant).or_default().push(id);
        }
        for place in self.places.iter_mut().filter(|place| tenants.contains(&place.name)) {
            let groups = by_tenant.remove(&place.name).unwrap_or_default();
            place.locked = groups.len() as u64;
            place.may_have_more = place.locked == claimed.share;
            place.groups.extend(groups.into_iter().filter(|&id| self.locked.insert(id)));
        }
    }
}
