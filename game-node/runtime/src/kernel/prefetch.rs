//! Asks the processor for memory that is about to be read.
#![allow(unsafe_code)]

#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: This is only a hint, and no address makes it fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}
