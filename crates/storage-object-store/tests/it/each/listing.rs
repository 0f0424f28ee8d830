use futures::StreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};

use super::*;

#[tokio::test]
async fn a_key_that_is_no_path_fails_a_listing_and_never_passes_for_another() {
    for odd in [
        "t//a",
        "t/d//x",
        "t/../secret",
        "t/./a",
        "t/tab\t",
        "t/line\n/x",
    ] {
        let rig = Rig::new();
        rig.fill([odd, "t/a", "t/d/%41 #?", "t2/a", "t", "secret"]).await;
        let rows: Vec<_> = rig.store.list(None).collect().await;
        let (named, failed): (Vec<_>, Vec<_>) = rows.into_iter().partition(Result::is_ok);
        let named = listed(futures::stream::iter(named).boxed()).await;
        assert_eq!(named, ["a", "d/%41 #?"]);
        for name in named {
            let found = rig.store.get(&path(&name)).await.unwrap().bytes().await;
            assert_eq!(found.unwrap(), format!("t/{name}"));
        }

        let folder = odd.starts_with("t/d").then(|| path("d"));
        let level = rig.store.list_with_delimiter(folder.as_ref()).await;
        let page = rig.store.list_paginated(None, Default::default()).await;
        let [row] = failed.try_into().unwrap();
        for error in [row.err(), level.err(), page.err()] {
            assert_eq!(kind(error.unwrap()), ErrorKind::InvalidLocation, "{odd}");
        }

        let at = format!("mem://lake/{odd}");
        rig.storage.write(at, "").await.unwrap();
        assert_eq!(listed(rig.store.list(None)).await, ["a", "d/%41 #?"]);
    }
}

#[tokio::test]
async fn no_path_leaves_the_prefix_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let secret = folder.path().join("secret");
    std::fs::write(&secret, "kept").unwrap();
    let store = Adapter::new(Storage::new(), folder.path().join("t")).unwrap();
    let absolute = secret.display().to_string();
    for text in ["../secret", "a/../../secret", "%2E%2E/secret", &absolute] {
        let ways = [
            Ok(Path::from(text)),
            Path::parse(text),
            Path::from_url_path(text),
        ];
        for at in ways.into_iter().flatten() {
            store.delete(&at).await.unwrap();
            assert_eq!(kind(store.get(&at).await.unwrap_err()), ErrorKind::NotFound);
            store.put(&at, "new".into()).await.unwrap();
        }
    }
    let above = store.list_paginated(Some("../"), Default::default()).await;
    assert_eq!(kind(above.unwrap_err()), ErrorKind::InvalidLocation);
    assert_eq!(std::fs::read(secret).unwrap(), b"kept");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_offset_skips_pages_and_keeps_the_order() {
    let rig = Rig::new();
    let names = Vec::from_iter((0..5500).map(|n| format!("log/{n:05}")));
    rig.fill(names.iter().map(|name| format!("t/{name}"))).await;
    let after = |offset: &str| {
        listed(
            rig.store
                .list_with_offset(Some(&path("log")), &path(offset)),
        )
    };

    assert_eq!(after("log/05490").await, names[5491..]);
    assert_eq!(rig.faults.calls(Call::List), 1);
    assert!(after("log0").await.is_empty());
    assert_eq!(rig.faults.calls(Call::List), 1);

    // In order, six pages are six requests. A parallel listing also probes further ahead.
    assert!(after("log").await == names);
    assert_eq!(rig.faults.calls(Call::List), 7);
    let ordered = rig.store.clone().with_ordered_listings();
    assert!(listed(ordered.list(None)).await == names);
    assert_eq!(rig.faults.calls(Call::List), 13);
    let mut parallel = listed(rig.store.list(None)).await;
    assert!(rig.faults.calls(Call::List) > 19);
    parallel.sort();
    assert!(parallel == names);
}

#[tokio::test]
async fn pages_of_any_size_add_up_to_the_listing() {
    let rig = Rig::new();
    rig.fill([
        "t/a",
        "t/f",
        "t/fo",
        "t/fo/1",
        "t/fo/2",
        "t/fox",
        "t/fp",
    ])
    .await;
    rig.storage.write("mem://lake/t/fo//odd", "").await.unwrap();
    let cases = [
        ("fo", None, None, &["fo", "fo/1", "fo/2", "fox"][..]),
        ("fo", Some("/"), None, &["fo", "fo/", "fox"]),
        ("fo/", None, Some("fo/1"), &["fo/2"]),
        ("", Some("/"), Some("f"), &["fo", "fo/", "fox", "fp"]),
        ("fo/", None, Some("g"), &[]),
    ];
    for (prefix, delimiter, offset, wanted) in cases {
        for size in 1..5 {
            let mut options = PaginatedListOptions {
                delimiter: delimiter.map(Into::into),
                offset: offset.map(Into::into),
                max_keys: Some(size),
                ..Default::default()
            };
            let mut found = Vec::new();
            loop {
                let page = rig.store.list_paginated(Some(prefix), options.clone());
                let page = page.await.unwrap();
                let (objects, folders) = (page.result.objects, page.result.common_prefixes);
                assert!(objects.len() + folders.len() <= size);
                found.extend(objects.iter().map(|meta| meta.location.to_string()));
                found.extend(folders.iter().map(|name| format!("{name}/")));
                options.page_token = page.page_token;
                if options.page_token.is_none() {
                    break;
                }
            }
            found.sort();
            assert_eq!(found, wanted, "{prefix:?} in pages of {size}");
        }
    }
}
