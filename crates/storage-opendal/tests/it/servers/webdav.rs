//! WebDAV and read-only HTTP, against wsgidav.

use std::fs;
use std::time::Duration;

use storage_io::{Capability, ErrorKind, Storage, StorageBuilder};
use storage_test_servers::{Fault, FaultProxy, Reply, Scripted, external};
use storage_testkit::{check_keys, check_model, conformance, fixture};
use tempfile::TempDir;

use super::{as_webdav, once};

/// A folder of the server: on disk, over WebDAV, and over plain HTTP.
struct Served {
    storage: Storage,
    folder: TempDir,
    dav: String,
    web: String,
}

fn logged_in(hosts: &[&str]) -> Storage {
    let server = external::webdav();
    let login = [
        ("webdav.username", &server.user),
        ("webdav.password", &server.password),
    ];
    let scope = |builder: StorageBuilder, host: &&str| builder.scope(*host, login);
    hosts
        .iter()
        .fold(Storage::builder(), scope)
        .build()
        .unwrap()
}

fn served() -> Served {
    let server = external::webdav();
    let folder = TempDir::with_prefix_in("bridge", &server.root).unwrap();
    let name = folder.path().file_name().unwrap().display().to_string();
    let url = |endpoint: &str| format!("{}/{name}", endpoint.trim_end_matches('/'));
    Served {
        storage: logged_in(&[&as_webdav(&server.endpoint)]),
        dav: as_webdav(&url(&server.endpoint)),
        web: url(&server.public_endpoint),
        folder,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn webdav_passes_conformance_and_claims_no_more() {
    let Served {
        storage,
        dav,
        folder,
        ..
    } = served();
    conformance(&storage, &dav)
        .listing_size(30)
        .await
        .assert_passed();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let claimed: Vec<_> = storage.capabilities(&dav).unwrap().iter().collect();
    assert_eq!(
        claimed,
        [Capability::Write, Capability::Delete, Capability::List]
    );
}

#[tokio::test]
async fn webdav_holds_any_key_or_refuses_it() {
    let server = served();
    check_keys(&server.storage, &server.dav, 1, 96)
        .await
        .unwrap();
}

#[tokio::test]
async fn webdav_agrees_with_the_model() {
    let server = served();
    check_model(&server.storage, &server.dav, 1, 120)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_collection_is_never_read_replaced_or_deleted_as_an_object() {
    let Served {
        storage,
        dav,
        web,
        folder,
    } = served();
    storage.write(format!("{dav}/d/k"), "kept").await.unwrap();
    let collection = format!("{dav}/d");
    storage.delete(&collection).await.unwrap();
    let error = storage.read(&collection).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    for key in ["d", "d/k/below", "d/k/far/below"] {
        let error = storage
            .write(format!("{dav}/{key}"), "x")
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{key}");
    }
    assert_eq!(fs::read(folder.path().join("d/k")).unwrap(), b"kept");
    assert_eq!(storage.read(format!("{web}/d/k")).await.unwrap(), "kept");
}

#[tokio::test]
async fn a_missing_and_a_wrong_password_are_told_apart() {
    let server = served();
    let at = format!("{}/k", server.dav);
    let wrong = once(&[
        ("scope.s.prefix", &server.dav),
        ("scope.s.webdav.username", "u"),
        ("scope.s.webdav.password", "canary"),
    ]);
    for (storage, kind) in [
        (once(&[]), ErrorKind::CredentialsMissing),
        (wrong, ErrorKind::CredentialsInvalid),
    ] {
        let error = storage.write(&at, "x").await.unwrap_err();
        assert_eq!((error.kind(), error.status()), (kind, Some(401)));
        assert!(!format!("{error} {error:?} {storage:?}").contains("canary"));
    }
}

#[tokio::test]
async fn a_login_travels_with_the_handle() {
    let server = served();
    let at = format!("{}/k", server.dav);
    let sent = |storage: &Storage| Storage::from_bytes(&storage.to_bytes().unwrap()).unwrap();
    sent(&server.storage).write(&at, "x").await.unwrap();
    let stripped = sent(&server.storage.without_secrets());
    assert_eq!(stripped.read(&at).await.unwrap_err().status(), Some(401));
}

#[tokio::test(flavor = "multi_thread")]
async fn http_passes_conformance_as_a_read_only_store() {
    let server = served();
    for (key, data) in fixture() {
        let path = server.folder.path().join(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }
    // wsgidav answers a folder's path with an index page, which HTTP cannot tell from a file.
    let report = conformance(&server.storage, &server.web).await;
    report.assert_fails_exactly(&["stat.folder"]);
    let capabilities = server.storage.capabilities(&server.web).unwrap();
    assert!(capabilities.iter().eq([Capability::Versions]));
}

#[tokio::test]
async fn a_rename_between_two_names_of_the_server_keeps_the_object() {
    let server = served();
    let from = format!("{}/k", server.dav);
    let user = format!("://{}@", external::webdav().user);
    server.storage.write(&from, "v").await.unwrap();
    for to in [
        from.replace("127.0.0.1", "localhost"),
        from.replace("://", &user),
    ] {
        assert_ne!(to, from);
        let storage = logged_in(&[&server.dav, to.strip_suffix("/k").unwrap()]);
        storage.rename(&from, &to).await.unwrap();
        assert_eq!(fs::read(server.folder.path().join("k")).unwrap(), b"v");
        assert_eq!(fs::read_dir(server.folder.path()).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_login_goes_only_to_the_host_that_its_scope_names() {
    let (own, other) = (
        Scripted::always(Reply::new(404)),
        Scripted::always(Reply::new(404)),
    );
    for (scheme, key) in [
        ("http", "http.token"),
        ("http", "http.password"),
        ("http", "opendal.http.token"),
        ("webdav", "webdav.token"),
        ("webdav", "webdav.password"),
        ("webdav", "opendal.webdav.password"),
    ] {
        let url = |server: &Scripted| server.url().replacen("http", scheme, 1) + "/k";
        let user = format!("{scheme}.username");
        let login = [(key, "canary"), (&user, "u")];
        let for_all = Storage::builder().properties(login);
        let for_scheme = Storage::builder().scope(scheme, login);
        for unscoped in [for_all.clone(), for_scheme] {
            let error = unscoped
                .build()
                .unwrap()
                .read(url(&other))
                .await
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{key}");
            assert!(error.to_string().contains(&format!("scope.NAME.{key}")));
        }
        assert!(other.requests().is_empty(), "{key}");

        let host = url(&own).replace("/k", "/");
        let scoped = Storage::builder().scope(&host, login).build().unwrap();
        let narrowed = for_all.build().unwrap().scoped(&host).unwrap();
        for storage in [scoped, narrowed] {
            for server in [&own, &other] {
                storage.read(url(server)).await.unwrap_err();
            }
            assert!(own.take_requests()[0].header("authorization").is_some());
            let asked = other.take_requests();
            assert!(asked.iter().all(|r| r.header("authorization").is_none()));
        }
    }
}

/// `server`'s folder, through a proxy.
fn behind_proxy(server: &Served) -> (FaultProxy, Storage, String) {
    let endpoint = external::webdav().endpoint;
    let proxy = FaultProxy::start(&endpoint);
    let name = server.folder.path().file_name().unwrap().display();
    let host = as_webdav(&proxy.url());
    let base = endpoint.splitn(4, '/').nth(3).unwrap_or_default();
    let url = format!("{host}/{base}/{name}").replace(&format!("{host}//"), &format!("{host}/"));
    (proxy, logged_in(&[&host]), url)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_lands_while_its_folder_is_deleted_is_kept() {
    for method in ["LOCK", "DELETE"] {
        let server = served();
        let (proxy, deleter, folder) = behind_proxy(&server);
        let at = |key| format!("{}/d/{key}", server.dav);
        server.storage.write(at("old"), "x").await.unwrap();

        let (started, write) = tokio::sync::oneshot::channel();
        let late = server.storage.write(at("late"), "kept").into_future();
        let rival = Fault::After(Box::pin(async move {
            let mut late = tokio::spawn(late);
            let has_landed = tokio::time::timeout(Duration::from_millis(500), &mut late).await;
            started.send(has_landed.map_err(|_| late)).unwrap();
        }));
        proxy.set_rule(rival.once(move |r| r.method == method && r.path().ends_with("/d/")));
        deleter.delete_prefix(format!("{folder}/d")).await.unwrap();

        let written = match write.await.unwrap() {
            Ok(written) => written,
            Err(still_waiting) => still_waiting.await,
        };
        written.unwrap().unwrap();
        assert_eq!(server.storage.read(at("late")).await.unwrap(), "kept");
        assert!(!server.storage.exists(at("old")).await.unwrap());
        server.storage.write(at("unlocked"), "x").await.unwrap();
    }
}

#[tokio::test]
async fn a_server_with_no_locks_keeps_its_empty_folders() {
    let server = served();
    let (proxy, storage, folder) = behind_proxy(&server);
    proxy.set_rule(|request| match request.method.as_str() {
        "LOCK" => Fault::Answer(Reply::new(501)),
        _ => Fault::None,
    });
    storage.write(format!("{folder}/d/k"), "x").await.unwrap();
    let report = storage.delete_prefix(format!("{folder}/d")).await.unwrap();
    assert_eq!(report.deleted, 1);
    let left = fs::read_dir(server.folder.path().join("d")).unwrap();
    assert_eq!(left.count(), 0);
}

#[tokio::test]
async fn a_folder_that_cannot_be_listed_is_a_failure() {
    let server = served();
    let odd = server.folder.path().join("d/line\nend");
    fs::create_dir_all(&odd).unwrap();
    fs::write(odd.join("k"), "x").unwrap();
    let folder = format!("{}/d", server.dav);
    let error = server.storage.list(&folder).recursive().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    let error = server.storage.delete_prefix(&folder).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    assert!(odd.join("k").exists());
}
