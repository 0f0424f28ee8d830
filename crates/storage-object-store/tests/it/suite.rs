//! `object_store`'s own integration suite, a test for each of its functions.
//!
//! | not run | on | why |
//! |---|---|---|
//! | `response_extensions` | any backend | it needs `object_store`'s own HTTP client |
//! | `put_get_attributes`, `multipart_with_opts` | moto, but on MinIO | moto drops a header with `_` in its name |

/// A module `$backend` with a test for each call of a function of the suite. `$open` is a future
/// of an empty adapter and whatever must outlive it, and `object_store` is in scope.
macro_rules! parts {
    ($backend:ident, $open:expr, |$store:ident| { $($part:ident $arguments:tt;)* } $($more:item)*) => {
        mod $backend {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $part() {
                    let ($store, _kept) = $open.await;
                    object_store::integration::$part $arguments.await;
                }
            )*
            $($more)*
        }
    };
}

/// The parts that both releases have and every backend runs, and then those given.
macro_rules! suite {
    ($backend:ident, $open:expr, |$store:ident| { $($more:tt)* }) => {
        parts!($backend, $open, |$store| {
            put_get_delete_list(&$store);
            get_opts(&$store);
            put_opts(&$store, true);
            stream_get(&$store);
            list_uses_directories_correctly(&$store);
            list_with_delimiter(&$store);
            list_with_offset_exclusivity(&$store);
            list_paginated(&$store, &$store);
            rename_and_copy(&$store);
            copy_if_not_exists(&$store);
            copy_rename_nonexistent_object(&$store);
            multipart(&$store, &$store);
            multipart_race_condition(&$store, true);
            multipart_out_of_order(&$store);
            $($more)*
        }
            #[tokio::test]
            async fn get_nonexistent_object() {
                let (store, _kept) = $open.await;
                let found = object_store::integration::get_nonexistent_object(&store, None).await;
                assert!(matches!(found, Err(object_store::Error::NotFound { .. })));
            }

            // The suite's own test also passes on a store that says `NotImplemented`.
            #[tokio::test]
            async fn attributes_are_implemented() {
                use object_store::{Attribute, Attributes, ObjectStore, ObjectStoreExt};
                let (store, _kept) = $open.await;
                let (path, name) = ("k".into(), Attribute::Metadata("owner".into()));
                let given = Attributes::from_iter([(name.clone(), "me")]);
                store.put_opts(&path, "x".into(), given.into()).await.unwrap();
                let found = store.get(&path).await.unwrap().attributes;
                assert_eq!(found.get(&name), Some(&"me".into()));
            }
        );
    };
}
