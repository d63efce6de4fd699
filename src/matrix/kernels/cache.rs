//! Hints to the caches and the TLB. None of them changes a result.
#![allow(unsafe_code)]

/// Prefetches up to 16 cache lines of `data`. The hardware prefetcher loads the rest.
#[inline(always)]
pub fn prefetch<T>(data: &[T]) {
    for line in 0..size_of_val(data).div_ceil(64).min(16) {
        prefetch_cache_line(data.as_ptr().cast::<u8>().wrapping_add(64 * line));
    }
}

/// Prefetches the cache line of `address`.
#[inline(always)]
pub fn prefetch_cache_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: SSE is part of x86-64, and a prefetch is a hint that cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// A vector of zeros, on huge pages where Linux offers them: rows are visited in random order, and
/// with small pages nearly every visit misses the TLB.
pub fn allocate_zeroed<T: Copy + Default>(len: usize) -> Vec<T> {
    let zeros = vec![T::default(); len];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = zeros.as_ptr().cast::<u8>();
        let bytes = size_of_val(&zeros[..]);
        let unaligned_bytes = start.align_offset(HUGE_PAGE);
        let advised_bytes = bytes.saturating_sub(unaligned_bytes) / HUGE_PAGE * HUGE_PAGE;
        if advised_bytes > 0 {
            // SAFETY: the range lies inside `zeros`, and `MADV_HUGEPAGE` does not modify it.
            unsafe {
                libc::madvise(
                    start.add(unaligned_bytes).cast_mut().cast(),
                    advised_bytes,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
    zeros
}
