//! Runs the same tests against each release of `object_store`.

/// Compiles the file at `$path`, relative to the caller's folder, once for each release. It
/// finds the release's items in `super::api`.
macro_rules! each_release {
    ($path:literal) => {
        each_release!($path, v0_13, "v0_13");
        each_release!($path, v0_14, "v0_14");
    };
    ($path:literal, $release:ident, $feature:literal) => {
        #[cfg(feature = $feature)]
        #[path = "."]
        mod $release {
            use storage_object_store::$release as api;

            #[path = $path]
            mod tests;
        }
    };
}
