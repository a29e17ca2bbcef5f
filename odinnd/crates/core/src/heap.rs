//! Giving freed memory back to the operating system.

/// glibc keeps freed blocks for reuse, so most of an unloaded model would stay resident.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn trim() {
    #[expect(
        unsafe_code,
        reason = "it takes no pointer, and may be called at any time from any thread"
    )]
    unsafe extern "C" {
        safe fn malloc_trim(keep_bytes: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

/// Other allocators give large blocks back by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}

/// After one large block is freed, glibc serves others of its size from heaps that seldom shrink.
/// Fixed limits stop that.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn return_large_blocks() {
    use std::ffi::c_int;
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    #[expect(
        unsafe_code,
        reason = "it takes no pointer, and is called before there is a second thread"
    )]
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_large_blocks() {}
