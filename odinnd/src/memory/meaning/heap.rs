//! Giving freed memory back to the operating system.

/// glibc keeps freed blocks for reuse, so most of an unloaded model would stay resident.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn trim() {
    #[expect(unsafe_code, reason = "it takes no pointer, and may be called at any time from any thread")]
    unsafe extern "C" {
        safe fn malloc_trim(keep_bytes: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

/// Other allocators give large blocks back by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}
