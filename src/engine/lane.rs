//! One group: a state word, an inbox, and the core that its owner works on.

use std::sync::Arc;

use super::effects::Effects;
use super::guard::LaneGuard;
use super::ready::ReadyGeneration;
use super::timers::Slot;
use super::{Engine, Payload};
use crate::atomic::{Inbox, Owned, OwnerGuard};
use crate::rules::backlog::Backlog;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::message::{NewNode, Stored, prefetch};
use crate::sys::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sys::sync::{AtomicU64, fence_after_rmw};
use crate::sys::time::Time;

/// The fields keep this order for the sake of [`prefetch`](Self::prefetch).
#[repr(C)]
pub(crate) struct Lane<P: Payload> {
    pub(super) engine: Arc<Engine<P>>,
    pub(super) key: Fingerprint,
    /// On a standard queue, the label of the lane's one message, which may be empty.
    pub(super) name: Box<str>,
    /// Written only with the lane's directory entry locked.
    weight_added: AtomicU64,
    pub(super) inbox: Inbox<Stored<P>>,
    pub(super) generation: ReadyGeneration,
    pub(super) core: Owned<Core<P>>,
    weight_removed: AtomicU64,
}

/// What only the owner sees.
pub(super) struct Core<P> {
    pub(super) backlog: Backlog<P>,
    /// The latest time that any owner brought, so that the lane's time never runs backwards.
    pub(super) now: Time,
    /// When the lane's pending coarse timer is due, or `NEVER`.
    pub(super) coarse_timer_at: Time,
    /// The lane's exact timer, or `Slot::NONE`.
    pub(super) exact_timer: Slot,
    /// Ranks the lane among those whose timers fall on the same millisecond.
    pub(super) rank: u32,
    /// A message has arrived since the coarse timer was scheduled, so the lane is likely to be used
    /// again.
    pub(super) recently_used: bool,
    /// The lane has left the directory, for good.
    pub(super) retired: bool,
}

impl<P: Payload> Lane<P> {
    pub(super) fn new(engine: &Arc<Engine<P>>, key: Fingerprint, name: &str) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.clone(),
            key,
            name: name.into(),
            inbox: Inbox::new(),
            core: Owned::new(Core {
                backlog: Backlog::new(),
                now: Time::ZERO,
                coarse_timer_at: Time::NEVER,
                exact_timer: Slot::NONE,
                rank: 0,
                recently_used: false,
                retired: false,
            }),
            generation: ReadyGeneration::new(),
            weight_added: AtomicU64::new(0),
            weight_removed: AtomicU64::new(0),
        })
    }

    /// Asks for the lane's cache lines all at once. The owner would otherwise miss on one after
    /// another.
    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(&self.engine);
        prefetch(&self.core);
        prefetch(&self.weight_removed);
    }

    /// The caller has the lane's directory entry locked.
    #[inline]
    pub(super) fn weight(&self) -> u64 {
        self.weight_added.load(Relaxed) - self.weight_removed.load(Acquire)
    }

    /// Estimates the weight for a caller with no lock, who may see a removal and not yet the
    /// arrival before it.
    pub(super) fn rough_weight(&self) -> u64 {
        self.weight_added.load(Relaxed).saturating_sub(self.weight_removed.load(Acquire))
    }

    /// The caller has the lane's directory entry locked.
    #[inline]
    pub(super) fn add_weight(&self, weight: u64) {
        self.weight_added.store(self.weight_added.load(Relaxed) + weight, Relaxed);
    }

    /// Frees the room of messages that have left. Follow it with [`Engine::notify_capacity`].
    #[inline]
    pub(super) fn remove_weight(&self, weight: u64) {
        self.engine.backlog_returns.add(weight);
        self.weight_removed.fetch_add(weight, SeqCst);
        fence_after_rmw();
    }

    /// Takes a message, with the lane's directory entry locked. Returns false if the caller must
    /// [`notify`](Self::notify) the lane once it has unlocked it.
    ///
    /// A lane that nobody owns skips the inbox. Serving other threads could dead-letter, which
    /// locks a directory entry, so that is left to `notify`.
    #[inline(always)]
    pub(super) fn accept(
        self: &Arc<Self>,
        message: NewNode<P>,
        now: Time,
        effects: &mut Effects<P>,
    ) -> bool {
        let owner = if self.inbox.is_empty() { self.core.try_own() } else { None };
        let Some(mut owner) = owner else {
            self.inbox.push(message);
            return false;
        };
        owner.with(|core| {
            debug_assert!(!core.retired, "a lane in the directory has not retired");
            core.recently_used = true;
            let is_head = core.backlog.head().is_none();
            core.backlog.push(message.shareable());
            if is_head {
                // A new message has had no attempts, so this pass cannot dead-letter.
                LaneGuard::new(self, core, now, effects).end(false);
            }
        });
        owner.leave()
    }

    /// Has the core look at the inbox and the lease words, on this thread or on the owner's.
    #[inline]
    pub(super) fn notify(self: &Arc<Self>, now: Time, effects: &mut Effects<P>) {
        if let Some(owner) = self.core.own_or_hand_off(&self.engine.pending_passes) {
            self.run_as_owner(owner, now, effects, |_| ());
        }
    }

    /// Waits for ownership, and runs `action` on an up-to-date core. Only cold paths may wait like
    /// this.
    pub(super) fn with_lane<R>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut LaneGuard<'_, P>) -> R,
    ) -> R {
        self.with_lane_no_catch_up(|guard| {
            guard.catch_up();
            action(guard)
        })
    }

    /// As `with_lane`, without first finishing whatever work the core has left.
    pub(super) fn with_lane_no_catch_up<R>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut LaneGuard<'_, P>) -> R,
    ) -> R {
        let mut effects = Effects::new();
        let result = self.run_as_owner(self.core.own(), self.engine.now(), &mut effects, action);
        effects.run(&self.engine, self.key);
        result
    }

    /// Gives `action` the bare core. No rule runs and no other thread is served, so the queue must
    /// not be running.
    pub(super) fn with_core<R>(&self, action: impl FnOnce(&mut Core<P>) -> R) -> R {
        self.core.own().with(action)
    }

    /// Runs `action`, publishes the lane's new state, serves other threads' changes and lets go.
    #[inline(always)]
    pub(super) fn run_as_owner<R>(
        self: &Arc<Self>,
        mut owner: OwnerGuard<'_, Core<P>>,
        now: Time,
        effects: &mut Effects<P>,
        action: impl FnOnce(&mut LaneGuard<'_, P>) -> R,
    ) -> R {
        let result = owner.with(|core| {
            let mut guard = LaneGuard::new(self, core, now, effects);
            let result = action(&mut guard);
            guard.end(false);
            result
        });
        owner.finish(&self.engine.pending_passes, |core, last| {
            self.serve_others(core, last, effects)
        });
        result
    }

    #[cold]
    fn serve_others(self: &Arc<Self>, core: &mut Core<P>, last: bool, effects: &mut Effects<P>) {
        LaneGuard::new(self, core, self.engine.now(), effects).end(last);
    }
}
