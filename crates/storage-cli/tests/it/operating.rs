//! An operator's day, on each real server.

use serde_json::json;
use storage_test_servers::external::{azurite, fake_gcs, minio, moto, rclone, seaweedfs, webdav};

use crate::shell::{MIB, Shell, pattern, text};

/// Up and down again, with edits of the same size, and with and without a record.
fn sync_both_ways(shell: &Shell, url: &str) {
    for name in ["a.html", "d.json", "d/ä +%41", "gone/x"] {
        shell.write(&format!("from/{name}"), "1");
    }
    shell.write("from/large", pattern(18 * MIB));
    let sync = |expected: [u64; 2]| {
        for [from, to] in [["from", url], [url, "to"]] {
            let row = shell.json(&["sync", "--delete", from, to]).row();
            assert_eq!(
                [&row["copied"], &row["deleted"]],
                expected,
                "{from} to {to}"
            );
        }
    };
    sync([5, 0]);
    shell.write("from/a.html", "2");
    std::fs::remove_dir_all(shell.path("from/gone")).unwrap();
    shell.write("from/gone", "now a file");
    sync([2, 1]);
    sync([0, 0]);
    std::fs::remove_dir_all(shell.path(".cache")).unwrap();
    sync([0, 0]);
    assert_eq!(shell.files("to"), shell.files("from"));
    assert_eq!(shell.read("to/a.html"), b"2");
}

async fn a_day_on(server: storage_test_servers::external::Server) {
    let bucket = server.bucket().await;
    let mut properties = bucket.properties;
    properties.push(("gcs.project-id".into(), "test".into()));
    let (shell, url) = (Shell::with(properties), format!("{}t", bucket.url));
    sync_both_ways(&shell, &url);
    let at = |name| format!("{url}/{name}");
    assert_eq!(
        shell.json(&["ls", &at("d*")]).column("location"),
        [at("d.json"), at("d/")]
    );
    let stat = shell.json(&["stat", &at("a.html")]).row();
    assert!(text(&stat["attributes"]["content_type"]).starts_with("text/html"));

    shell.json(&["cp", "from/gone", &at("d")]).succeeds();
    shell.json(&["stat", &at("d/gone")]).succeeds();
    shell
        .feed(&["cp", "-", &at("d")], "x")
        .fails(6, "invalid_location");
    shell.write("d", "x");
    let object = at("a.html");
    for would_hide in [
        &["cp", "d", &at("")][..],
        &["mv", "-r", "from", &object],
        &["sync", "from", &object],
        &["cp", "d", "from/gone", &object],
        &["cp", "d", "from/gone", &at("")],
        &["cp", "d", &at("a.html/")],
    ] {
        shell.json(would_hide).fails(6, "invalid_location");
    }
    let line = shell.json(&["cp", &at("d"), "out"]).fails(3, "not_found");
    assert!(text(&line["advice"]).contains("add -r"), "{line}");

    assert_eq!(
        shell.json(&["rm", "-r", "--include", "large", &url]).row()["deleted"],
        1
    );
    let moved = format!("{url}2");
    assert_eq!(shell.json(&["mv", "-r", &url, &moved]).row()["moved"], 5);
    assert_eq!(
        shell.json(&["du", &url]).row(),
        json!({"objects": 0, "bytes": 0})
    );
    assert_eq!(
        shell.json(&["du", &moved]).row(),
        json!({"objects": 5, "bytes": 23})
    );

    let (scheme, rest) = url.split_once("://").unwrap();
    let own = format!("{scheme}://{}/", rest.split(['/', '@']).next().unwrap());
    assert!(
        shell
            .json(&["ls", &format!("{scheme}://")])
            .column("location")
            .contains(&own)
    );
}

macro_rules! a_day_on {
    ($($test:ident: $server:ident,)*) => {$(
        #[tokio::test]
        async fn $test() {
            a_day_on($server()).await;
        }
    )*};
}

a_day_on! {
    a_day_on_moto: moto,
    a_day_on_minio: minio,
    a_day_on_rclone: rclone,
    a_day_on_seaweedfs: seaweedfs,
    a_day_on_fake_gcs: fake_gcs,
    a_day_on_azurite: azurite,
}

#[test]
fn a_folder_is_synced_through_webdav() {
    let server = webdav();
    let address = server.endpoint.replacen("http", "webdav", 1);
    let shell = Shell::with([
        ("scope.dav.prefix", &*address),
        ("scope.dav.webdav.username", server.user),
        ("scope.dav.webdav.password", server.password),
    ]);
    let top = address.trim_end_matches('/');
    sync_both_ways(&shell, &format!("{top}/sync-{}", std::process::id()));
}

#[tokio::test]
async fn an_edit_of_the_same_size_goes_from_cloud_to_cloud() {
    let (s3, azure) = (minio().bucket().await, azurite().bucket().await);
    let shell = Shell::with([s3.properties, azure.properties].concat());
    let stops = [s3.url.clone() + "t", azure.url + "t", s3.url + "back"];
    for (content, copied) in [("1", 1), ("2", 1), ("1", 1), ("1", 0)] {
        shell
            .feed(&["put", &format!("{}/a", stops[0])], content)
            .succeeds();
        for hop in stops.windows(2) {
            assert_eq!(
                shell.json(&["sync", &hop[0], &hop[1]]).row()["copied"],
                copied
            );
        }
        assert_eq!(
            shell.run(&["cat", &format!("{}/a", stops[2])]).text(),
            content
        );
    }
}
