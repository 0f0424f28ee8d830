//! The manual's pages as doctests, so that every Rust snippet in them is compiled.
//!
//! A page about an adapter is included by that adapter's crate instead, which has its peer.
//! `tests/it` fails if a page with a snippet is included by no crate.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../../../docs/backends/gcs.md")]
    mod backends_gcs {}
    #[doc = include_str!("../../../../docs/backends/memory.md")]
    mod backends_memory {}
    #[doc = include_str!("../../../../docs/backends/opendal.md")]
    mod backends_opendal {}
    #[doc = include_str!("../../../../docs/backends/s3.md")]
    mod backends_s3 {}
    #[doc = include_str!("../../../../docs/commits.md")]
    mod commits {}
    #[doc = include_str!("../../../../docs/credentials.md")]
    mod credentials {}
    #[doc = include_str!("../../../../docs/errors.md")]
    mod errors {}
    #[doc = include_str!("../../../../docs/guide.md")]
    mod guide {}
    #[doc = include_str!("../../../../docs/layers.md")]
    mod layers {}
    #[doc = include_str!("../../../../docs/moving/object-store.md")]
    mod moving_object_store {}
    #[doc = include_str!("../../../../docs/moving/opendal.md")]
    mod moving_opendal {}
    #[doc = include_str!("../../../../docs/testkit.md")]
    mod testkit {}
    #[doc = include_str!("../../../../docs/write-a-backend.md")]
    mod write_a_backend {}
}
