//! Brings scattered values into the processor's cache.

/// Reads each value, and does nothing with it. In a loop as short as this the processor waits for many of them
/// at once, so the real work that follows finds them at hand, where it would have waited for each in turn.
#[inline]
pub fn warm<T>(values: impl Iterator<Item = T>) {
    values.for_each(|value| drop(std::hint::black_box(value)));
}
