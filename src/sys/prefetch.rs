//! Starts cache misses early, so that they overlap each other and other work.

const LINE_BYTES: usize = 64;

/// Where a value was. It gives no access, so it may outlive the value.
#[derive(Clone, Copy, Default)]
pub(crate) struct Address(pub(crate) usize);

impl Address {
    #[inline(always)]
    pub(crate) fn of<T>(value: &T) -> Self {
        Self(std::ptr::from_ref(value).addr())
    }

    /// As `prefetch`, and for the last line too, which a value that is not aligned may reach.
    #[inline(always)]
    pub(crate) fn prefetch_whole<T>(self) {
        self.prefetch(size_of::<T>());
        Self(self.0.wrapping_add(size_of::<T>() - 1)).prefetch(1);
    }

    /// Asks for the cache lines at each multiple of 64 bytes within `bytes`, up to three.
    #[inline(always)]
    pub(crate) fn prefetch(self, bytes: usize) {
        let nothing: &[u8] = &[];
        for line in 0..bytes.div_ceil(LINE_BYTES).min(3) {
            let index =
                self.0.wrapping_add(line * LINE_BYTES).wrapping_sub(nothing.as_ptr().addr());
            prefetch_index::prefetch_index(nothing, index);
        }
    }
}
