//! The operating system's clocks.

use std::time::Duration;

use crate::sys::timeline::Boot;

/// The clock is read directly, because `Instant`'s arithmetic is a hundred instructions, three
/// times a message.
#[cfg(unix)]
#[inline]
pub(super) fn monotonic() -> Duration {
    read(rustix::time::ClockId::Monotonic)
}

#[cfg(not(unix))]
pub(super) fn monotonic() -> Duration {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed()
}

#[cfg(unix)]
#[inline]
fn read(clock: rustix::time::ClockId) -> Duration {
    let time = rustix::time::clock_gettime(clock);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// This boot and its uptime, which includes any suspend.
#[cfg(target_os = "linux")]
pub(super) fn boot() -> Option<Boot> {
    static ID: std::sync::LazyLock<Option<u128>> = std::sync::LazyLock::new(|| {
        let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        u128::from_str_radix(&text.trim().replace('-', ""), 16).ok()
    });
    Some(Boot { id: (*ID)?, micros: read(rustix::time::ClockId::Boottime).as_micros() as i64 })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn boot() -> Option<Boot> {
    None
}

/// How long the machine has been suspended since it booted, where that is known.
#[cfg(feature = "postgres")]
pub(crate) fn time_suspended() -> Duration {
    let uptime = boot().map(|boot| Duration::from_micros(boot.micros.cast_unsigned()));
    uptime.unwrap_or_default().saturating_sub(monotonic())
}
