//! A node's count of references, which loom sees only in the models that ask for that. The
//! engine's would not end if they also explored each change of it.

use std::cell::Cell;
use std::sync::atomic::Ordering;

thread_local!(static IS_EXPLORED: Cell<bool> = const { Cell::new(false) });

pub(crate) fn explore_ref_counts() {
    IS_EXPLORED.set(true);
}

pub(crate) enum RefCount {
    Explored(loom::sync::atomic::AtomicUsize),
    Hidden(std::sync::atomic::AtomicUsize),
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub(crate) fn $method(&self, $($argument: $type),*) -> $result {
            match self {
                Self::Explored(count) => count.$method($($argument),*),
                Self::Hidden(count) => count.$method($($argument),*),
            }
        }
    )*};
}

impl RefCount {
    pub(crate) fn new(count: usize) -> Self {
        if IS_EXPLORED.get() { Self::Explored(count.into()) } else { Self::Hidden(count.into()) }
    }

    forward! {
        load(order: Ordering) -> usize;
        store(count: usize, order: Ordering) -> ();
        fetch_add(count: usize, order: Ordering) -> usize;
        fetch_sub(count: usize, order: Ordering) -> usize;
    }
}
