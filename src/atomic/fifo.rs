//! An unbounded queue for many threads, in which one compare-and-swap pushes or pops many values.
//!
//! It is a list of segments with a counter at each end, after crossbeam's `SegQueue`.
//!
//! 1. A thread claims a range of positions within one segment by advancing an end's counter. Each
//!    position is claimed once at the tail, and after that once at the head.
//! 2. A claim that begins a segment sets `MOVING` until its end points to that segment. No other
//!    claim succeeds meanwhile, so a thread whose claim succeeds has read the right pointer.
//! 3. A slot belongs to its pusher until `is_written` is set, which releases, and then to its
//!    popper, which acquires it.
//! 4. A segment lives until each of its slots and its link have been read. `unread` counts those,
//!    and the thread that takes it to zero owns the segment.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use arrayvec::ArrayVec;
use crossbeam_utils::CachePadded;

use crate::sys::sizes::SEGMENT_ENTRIES;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::sync::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Backoff, UnsafeCell};

const MOVING: u64 = 1;

struct Slot<T> {
    is_written: AtomicBool,
    value: UnsafeCell<MaybeUninit<T>>,
}

/// The fields keep this order, so that poppers count on a cache line that pushers have left.
#[repr(C)]
struct Segment<T> {
    unread: AtomicUsize,
    slots: [Slot<T>; SEGMENT_ENTRIES],
    next: AtomicPtr<Segment<T>>,
}

impl<T> Segment<T> {
    fn new() -> Self {
        let slot = |_| Slot {
            is_written: AtomicBool::new(false),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        };
        Self {
            unread: AtomicUsize::new(SEGMENT_ENTRIES + 1),
            slots: std::array::from_fn(slot),
            next: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Makes a segment that has been read, and that the caller owns, like a new one.
    fn reset(&self) {
        for slot in &self.slots {
            // The access does nothing. It has loom check that the last read came before it.
            slot.value.with_mut(|_| slot.is_written.store(false, Relaxed));
        }
        self.unread.store(SEGMENT_ENTRIES + 1, Relaxed);
        self.next.store(ptr::null_mut(), Relaxed);
    }

    /// # Safety
    ///
    /// The caller has claimed this slot at the tail, and writes it once.
    #[inline(always)]
    unsafe fn write(segment: *mut Self, index: usize, value: T) {
        // SAFETY: the slot is unread, so the segment is alive (rule 4).
        let slot = unsafe { &(*segment).slots[index % SEGMENT_ENTRIES] };
        // SAFETY: the claim has made the slot the caller's (rules 1 to 3).
        slot.value.with_mut(|cell| unsafe { cell.write(MaybeUninit::new(value)) });
        slot.is_written.store(true, Release);
    }

    /// # Safety
    ///
    /// The caller has claimed this slot at the head, reads it once, and has not yet counted that.
    #[inline(always)]
    unsafe fn read(segment: *mut Self, index: usize) -> T {
        // SAFETY: the read is not counted, so the segment is alive (rule 4).
        let slot = unsafe { &(*segment).slots[index % SEGMENT_ENTRIES] };
        if !slot.is_written.load(Acquire) {
            wait_until(|| slot.is_written.load(Acquire));
        }
        // SAFETY: the slot is written, and this is its one read (rules 1 and 3).
        slot.value.with_mut(|cell| unsafe { cell.read().assume_init() })
    }
}

struct End<T> {
    /// The number of positions claimed, above the `MOVING` bit.
    word: AtomicU64,
    /// The segment of the last position claimed, or null before the first.
    segment: AtomicPtr<Segment<T>>,
}

impl<T> End<T> {
    fn new() -> Self {
        Self { word: AtomicU64::new(0), segment: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline]
    fn position(&self) -> u64 {
        self.word.load(SeqCst) >> 1
    }

    /// Claims one slot if its position `is_wanted`, it begins no segment, and no other thread is in
    /// the way.
    #[inline(always)]
    fn try_claim_one(
        &self,
        is_wanted: impl FnOnce(u64) -> bool,
    ) -> Option<(*mut Segment<T>, usize)> {
        let (word, segment) = (self.word.load(Acquire), self.segment.load(Acquire));
        let index = (word >> 1) as usize % SEGMENT_ENTRIES;
        let is_claimed = word & MOVING == 0
            && index != 0
            && is_wanted(word >> 1)
            && self.word.compare_exchange(word, word + 2, SeqCst, Relaxed).is_ok();
        is_claimed.then_some((segment, index))
    }

    /// Claims as many slots as `wanted` gives for this end's position, or the rest of a segment.
    /// If the claim begins a segment, `follow` turns the previous segment into that one.
    #[inline(always)]
    fn claim(
        &self,
        wanted: impl Fn(u64) -> usize,
        follow: impl FnOnce(*mut Segment<T>) -> *mut Segment<T>,
    ) -> (*mut Segment<T>, Range<usize>) {
        let backoff = Backoff::new();
        loop {
            let (word, mut segment) = (self.word.load(Acquire), self.segment.load(Acquire));
            let first = (word >> 1) as usize % SEGMENT_ENTRIES;
            let count = wanted(word >> 1).min(SEGMENT_ENTRIES - first);
            if count == 0 {
                return (segment, 0..0);
            }
            let after = word + ((count as u64) << 1);
            let claimed = if first == 0 { after | MOVING } else { after };
            if word & MOVING != 0
                || self.word.compare_exchange(word, claimed, SeqCst, Relaxed).is_err()
            {
                backoff.snooze();
                continue;
            }
            if first == 0 {
                segment = follow(segment);
                self.segment.store(segment, Release);
                self.word.store(after, Release);
            }
            return (segment, first..first + count);
        }
    }
}

struct Head<T> {
    end: End<T>,
    /// A past position of the tail. Poppers leave the pushers' cache line alone until they reach
    /// it.
    known_tail: AtomicU64,
}

pub(crate) struct Fifo<T> {
    head: CachePadded<Head<T>>,
    tail: CachePadded<End<T>>,
    first: AtomicPtr<Segment<T>>,
    /// A used segment, which spares pushers and poppers from meeting in the allocator.
    spare: AtomicPtr<Segment<T>>,
}

// SAFETY: by rule 3 values only move between threads, and are never shared.
unsafe impl<T: Send> Send for Fifo<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Fifo<T> {}

impl<T> Fifo<T> {
    pub(crate) fn new() -> Self {
        Self {
            head: CachePadded::new(Head { end: End::new(), known_tail: AtomicU64::new(0) }),
            tail: CachePadded::new(End::new()),
            first: AtomicPtr::new(ptr::null_mut()),
            spare: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Pushes a value. The claim is a `SeqCst` read-modify-write.
    #[inline(always)]
    pub(crate) fn push(&self, value: T) {
        let (segment, index) = self.tail.try_claim_one(|_| true).unwrap_or_else(|| {
            let (segment, range) = self.claim_to_push(1);
            (segment, range.start)
        });
        // SAFETY: the slot has just been claimed at the tail.
        unsafe { Segment::write(segment, index, value) };
    }

    /// Pushes all of `values`, with one claim for each segment.
    #[inline]
    pub(crate) fn push_all<const N: usize>(&self, values: &mut ArrayVec<T, N>) {
        let mut values = values.drain(..);
        while values.len() > 0 {
            let (segment, range) = self.claim_to_push(values.len());
            for (index, value) in range.zip(&mut values) {
                // SAFETY: the slot has just been claimed at the tail.
                unsafe { Segment::write(segment, index, value) };
            }
        }
    }

    /// Pops the oldest value. It waits for a push that has begun.
    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<T> {
        let (segment, index) = match self.head.end.try_claim_one(|at| self.available(at, 1) > 0) {
            Some(claimed) => claimed,
            None => self.claim_to_pop(1).map(|(segment, range)| (segment, range.start))?,
        };
        // SAFETY: the slot has just been claimed at the head, and its read is counted once.
        unsafe {
            let value = Segment::read(segment, index);
            self.count_reads(segment, 1);
            Some(value)
        }
    }

    /// As `pop`, for at most `max` values of one segment. Returns how many it gave to `take`.
    #[inline(always)]
    pub(crate) fn pop_up_to(&self, max: usize, mut take: impl FnMut(T)) -> usize {
        let Some((segment, range)) = self.claim_to_pop(max) else { return 0 };
        // SAFETY: the slots have just been claimed at the head, and their reads are counted once.
        unsafe {
            range.clone().for_each(|index| take(Segment::read(segment, index)));
            self.count_reads(segment, range.len());
        }
        range.len()
    }

    #[inline(never)]
    fn claim_to_push(&self, count: usize) -> (*mut Segment<T>, Range<usize>) {
        // SAFETY: `claim` passes the tail's segment, whose link is not yet written or read.
        self.tail.claim(|_| count, |last| unsafe { self.append_segment(last) })
    }

    #[inline(never)]
    fn claim_to_pop(&self, max: usize) -> Option<(*mut Segment<T>, Range<usize>)> {
        // SAFETY: `claim` passes the head's segment, whose link only this claim reads (rule 2).
        let follow = |last| unsafe { self.next_segment(last) };
        Some(self.head.end.claim(|at| self.available(at, max), follow))
            .filter(|(_, range)| !range.is_empty())
    }

    /// How many of the `max` positions from `position` on have been claimed at the tail.
    #[inline(always)]
    fn available(&self, position: u64, max: usize) -> usize {
        let mut tail = self.head.known_tail.load(Relaxed);
        if tail < position + max as u64 {
            tail = self.tail.position();
            if tail > position + max as u64 {
                self.head.known_tail.store(tail, Relaxed);
            }
        }
        tail.saturating_sub(position).min(max as u64) as usize
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        let head = self.head.end.position();
        self.tail.position().saturating_sub(head) as usize
    }

    /// # Safety
    ///
    /// `segment` is null, or its link has not been counted as read.
    unsafe fn link_of(&self, segment: *mut Segment<T>) -> &AtomicPtr<Segment<T>> {
        // SAFETY: by rule 4 the segment is alive.
        if segment.is_null() { &self.first } else { unsafe { &(*segment).next } }
    }

    /// # Safety
    ///
    /// As `link_of`.
    #[cold]
    unsafe fn append_segment(&self, last: *mut Segment<T>) -> *mut Segment<T> {
        let spare = self.replace_spare(ptr::null_mut()).inspect(|spare| spare.reset());
        let segment = spare.unwrap_or_else(|| Box::new(Segment::new()));
        let segment = Box::into_raw(segment);
        // SAFETY: the caller vouches for `last`.
        unsafe { self.link_of(last) }.store(segment, Release);
        segment
    }

    /// # Safety
    ///
    /// As `link_of`, and no other thread reads the link.
    #[cold]
    unsafe fn next_segment(&self, last: *mut Segment<T>) -> *mut Segment<T> {
        // SAFETY: the caller vouches for `last`.
        let link = unsafe { self.link_of(last) };
        wait_until(|| !link.load(Acquire).is_null());
        let next = link.load(Relaxed);
        if !last.is_null() {
            // SAFETY: the link has been read, and is counted only here.
            unsafe { self.count_reads(last, 1) };
        }
        next
    }

    /// # Safety
    ///
    /// The caller has made `reads` reads of `segment` that are not yet counted, and makes no more.
    #[inline]
    unsafe fn count_reads(&self, segment: *mut Segment<T>, reads: usize) {
        // SAFETY: the uncounted reads keep the segment alive (rule 4).
        if unsafe { &(*segment).unread }.fetch_sub(reads, AcqRel) == reads {
            self.replace_spare(segment);
        }
    }

    /// `segment` is null, or belongs to the caller by rule 4.
    #[cold]
    fn replace_spare(&self, segment: *mut Segment<T>) -> Option<Box<Segment<T>>> {
        let old = self.spare.swap(segment, AcqRel);
        // SAFETY: every segment comes from `Box::into_raw`, and the swap has made this one ours.
        (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
    }
}

impl<T> Drop for Fifo<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
        // Both ends are now in the last segment, whose link nobody will read.
        self.replace_spare(self.head.end.segment.load(Relaxed));
        self.replace_spare(ptr::null_mut());
    }
}

#[cold]
fn wait_until(is_done: impl Fn() -> bool) {
    let backoff = Backoff::new();
    while !is_done() {
        backoff.snooze();
    }
}
