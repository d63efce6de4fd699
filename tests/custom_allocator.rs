//! The crate links into a program that declares a global allocator; a second one would not compile.
#![cfg(not(feature = "python"))]

#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

#[test]
fn crate_links_with_custom_global_allocator() {
    assert!(sifs_rs::Loss::smoothed_hinge(0.5).is_ok());
}
