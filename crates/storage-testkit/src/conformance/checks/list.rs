//! Listings, through the handle and below it.

use std::collections::HashSet;

use futures::TryStreamExt;
use storage_io::{Entry, ListEntry, ListRequest};

use super::prelude::*;
use crate::conformance::fixture::{ODD_KEYS, TREE};
use crate::conformance::probe::relative_keys;

checks! {
    "list.recursive" [List] => recursive;
    "list.one-level" [List] => one_level;
    "list.prefix-is-folder" [List] => prefix_is_folder;
    "list.missing" [List] => missing;
    "list.start-after" [List] => start_after;
    "list.name-start" [List] => name_start;
    "list.odd-keys" [List] => odd_keys;
    "list.spelling" [List] => spelling;
    "list.after-write" [Write, List] => after_write;
    "list.paged" [List] => paged;
    "list.order" [List, OrderedList] => backend_order;
    "list.backend-start-after" [List, StartAfter] => backend_start_after;
}

/// Requires exactly these keys in this order, and names the first that is not.
fn are(got: &[String], wanted: &[impl AsRef<str>], what: &str) -> Step {
    let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
    let alike = got.iter().zip(&wanted).take_while(|(a, b)| a == *b).count();
    ensure!(
        alike == got.len() && alike == wanted.len(),
        "{what} gave {} rows for {}; row {alike} is {:?} instead of {:?}",
        got.len(),
        wanted.len(),
        got.get(alike),
        wanted.get(alike)
    );
    Ok(())
}

async fn recursive(p: &Probe<'_>) -> Step {
    let tree = p.fixture().await?.join("tree/");
    are(&p.keys_in(&tree).await?, &TREE, "a recursive listing")?;
    let entries: Vec<Entry> = p
        .storage
        .list(&tree)
        .recursive()
        .ordered()
        .try_collect()
        .await?;
    are(&relative_keys(&tree, &entries), &TREE, "an ordered stream")?;
    for (entry, key) in entries.iter().zip(TREE) {
        let size = entry.metadata.as_ref().map(|metadata| metadata.size);
        ensure!(
            size == Some(key.len() as u64),
            "`{key}` is listed with the size {size:?}"
        );
    }
    Ok(())
}

async fn one_level(p: &Probe<'_>) -> Step {
    let root = p.fixture().await?;
    let tree = root.join("tree/");
    let entries = p.storage.list(&tree).ordered().await?;
    are(
        &relative_keys(&tree, &entries),
        &["B", "a-1", "a/", "a0", "z/"],
        "one level",
    )?;
    for entry in entries {
        let is_folder = entry.location.is_prefix();
        ensure!(
            entry.is_prefix() == is_folder && entry.metadata.is_none() == is_folder,
            "a folder and an object are confused in {entry:?}"
        );
    }
    let top = p.storage.list(&root).await?;
    let empty = top
        .iter()
        .find(|entry| entry.location == root.join("empty"));
    let size = empty.and_then(|entry| Some(entry.metadata.as_ref()?.size));
    ensure!(
        size == Some(0),
        "an empty object beside folders is listed as {empty:?}"
    );
    Ok(())
}

async fn prefix_is_folder(p: &Probe<'_>) -> Step {
    let root = p.fixture().await?;
    are(
        &p.keys_in(&root.join("tree")).await?,
        &TREE,
        "`tree`, beside `tree2`,",
    )?;
    are(
        &p.keys_in(&root.join("tree/a")).await?,
        &["1", "2", "b/c"],
        "`a`, beside `a0`,",
    )
}

async fn missing(p: &Probe<'_>) -> Step {
    let root = p.fixture().await?;
    for key in ["missing", "missing/deeper", "tre", "three"] {
        let (at, what) = (
            root.join(key),
            format!("listing `{key}`, which is no folder,"),
        );
        let level = works(p.storage.list(&at).await, &what)?;
        let all = works(p.storage.list(&at).recursive().await, &what)?;
        ensure!(
            level.is_empty() && all.is_empty(),
            "{what} gave {level:?} and {all:?}"
        );
    }
    Ok(())
}

async fn start_after(p: &Probe<'_>) -> Step {
    let tree = p.fixture().await?.join("tree/");
    for after in [
        "0", "B", "a", "a-1", "a/", "a/1", "a/b", "a/b/c", "z/y", "zz",
    ] {
        let entries = p
            .storage
            .list(&tree)
            .recursive()
            .ordered()
            .start_after(after)
            .await?;
        let wanted: Vec<_> = TREE.into_iter().filter(|&key| key > after).collect();
        are(
            &relative_keys(&tree, &entries),
            &wanted,
            &format!("starting after `{after}`"),
        )?;
    }
    let level = p.storage.list(&tree).ordered().start_after("a-1").await?;
    are(
        &relative_keys(&tree, &level),
        &["a/", "a0", "z/"],
        "one level after `a-1`",
    )
}

async fn name_start(p: &Probe<'_>) -> Step {
    let tree = p.fixture().await?.join("tree/");
    let list = |start| p.storage.list(&tree).ordered().starting_with(start);
    for start in ["a", "a-", "a0", "z", "zz"] {
        let entries = list(start).recursive().await?;
        let wanted: Vec<_> = TREE
            .into_iter()
            .filter(|key| key.starts_with(start))
            .collect();
        are(
            &relative_keys(&tree, &entries),
            &wanted,
            &format!("names that start with `{start}`"),
        )?;
    }
    are(
        &relative_keys(&tree, &list("z").await?),
        &["z/"],
        "one level of names that start with `z`",
    )
}

async fn odd_keys(p: &Probe<'_>) -> Step {
    let odd = p.fixture().await?.join("odd/");
    let mut wanted = ODD_KEYS;
    wanted.sort_unstable();
    are(&p.keys_in(&odd).await?, &wanted, "a listing of odd keys")?;
    for folder in ODD_KEYS
        .into_iter()
        .filter_map(|key| key.strip_suffix("/f"))
    {
        are(
            &p.keys_in(&odd.join(folder)).await?,
            &["f"],
            &format!("listing {folder:?}"),
        )?;
    }
    Ok(())
}

async fn spelling(p: &Probe<'_>) -> Step {
    let tree = p.fixture().await?.join("tree/");
    let typed = match tree.to_string().split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.to_ascii_uppercase()),
        None => tree.to_string(),
    };
    let entries = p.storage.list(&typed).recursive().ordered().await?;
    let printed: Vec<_> = entries
        .iter()
        .map(|entry| entry.location.to_string())
        .collect();
    are(
        &printed,
        &TREE.map(|key| format!("{typed}{key}")),
        "another spelling",
    )
}

async fn after_write(p: &Probe<'_>) -> Step {
    let keys = ["1", "2", "3"];
    for (n, key) in keys.into_iter().enumerate() {
        p.put(key, "x").await?;
        are(
            &p.keys_in(&p.dir).await?,
            &keys[..=n],
            "a listing just after a write",
        )?;
    }
    Ok(())
}

async fn paged(p: &Probe<'_>) -> Step {
    let crowd = p.crowd().await?;
    let (folder, keys) = (&crowd.folder, &crowd.keys);
    are(&p.keys_in(folder).await?, keys, "a long listing")?;

    let rest = p
        .storage
        .list(folder)
        .recursive()
        .ordered()
        .start_after(&keys[1])
        .await?;
    are(
        &relative_keys(folder, &rest),
        &keys[2..],
        "a long, ordered listing",
    )?;

    let top = |key: &String| key.split_inclusive('/').next().map(str::to_owned);
    let mut level: Vec<_> = keys.iter().filter_map(top).collect();
    level.dedup();
    let entries = p.storage.list(folder).ordered().await?;
    are(
        &relative_keys(folder, &entries),
        &level,
        "a long listing of one level",
    )
}

/// The whole keys of the objects on each page that the backend gives, sorted within the page.
async fn pages(p: &Probe<'_>, folder: &Location, after: Option<String>) -> Step<Vec<Vec<String>>> {
    let mut request = ListRequest::default();
    request.recursive = true;
    request.start_after = after;
    let (mut pages, mut tokens) = (Vec::new(), HashSet::new());
    loop {
        let page = harmlessly(|| p.backend.list(folder, &request)).await?;
        let objects = page.entries.into_iter().filter_map(|entry| match entry {
            ListEntry::Object(key, _) if !key.ends_with('/') => Some(key),
            _ => None,
        });
        let mut keys: Vec<String> = objects.collect();
        keys.sort();
        pages.push(keys);
        let Some(token) = page.next else {
            return Ok(pages);
        };
        ensure!(tokens.insert(token.clone()), "the token of a page repeats");
        ensure!(pages.len() < 10_000, "the listing does not end");
        request.token = Some(token);
    }
}

async fn backend_order(p: &Probe<'_>) -> Step {
    let crowd = p.crowd().await?;
    let pages = pages(p, &crowd.folder, None).await?;
    let keys = pages.concat();
    if pages.len() == 1 {
        p.note(format!(
            "{} keys fit one page, so order across pages was not seen",
            keys.len()
        ));
    }
    match keys.windows(2).find(|pair| pair[0] >= pair[1]) {
        Some(pair) => Err(Stop::Failed(format!(
            "`{}` came a page before `{}`",
            pair[0], pair[1]
        ))),
        None => Ok(()),
    }
}

async fn backend_start_after(p: &Probe<'_>) -> Step {
    let crowd = p.crowd().await?;
    let whole = |key: &String| crowd.folder.join(key).key().to_owned();
    let (before, wanted) = crowd.keys.split_at(crowd.keys.len() - 3);
    // Just after a key, and itself none, so that it does not matter whether the start is included.
    let after = format!("{}!", whole(&before[before.len() - 1]));
    let mut keys = pages(p, &crowd.folder, Some(after)).await?.concat();
    keys.sort();
    let wanted: Vec<_> = wanted.iter().map(whole).collect();
    are(
        &keys,
        &wanted,
        "the backend, asked for the last three keys,",
    )
}
