//! From a location and properties to a URL.

use std::time::Duration;

use storage_io::{Capability, ErrorKind, PresignMethod, Result, Storage};
use storage_test_servers::{Reply, Scripted};

use crate::support::*;

/// The URL of an object, which presigning shows without sending anything.
async fn url(at: &str, more: &[(&str, &str)]) -> Result<String> {
    let storage = Storage::from_properties(properties("", more))?;
    let minute = Duration::from_secs(60);
    let presigned = storage.presign(at, PresignMethod::Get, minute).await?;
    Ok(presigned.url.split('?').next().unwrap().to_owned())
}

#[tokio::test]
async fn aws_hosts_follow_the_region_and_the_bucket() {
    let express = "s3://b1--usw2-az1--x-s3/k";
    let zonal = "https://b1--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com/k";
    for (at, region, expected) in [
        (
            "s3://b/k",
            "eu-west-1",
            "https://b.s3.eu-west-1.amazonaws.com/k",
        ),
        (
            "s3://b/k",
            " EU-West-1 ",
            "https://b.s3.eu-west-1.amazonaws.com/k",
        ),
        (
            "s3://b/k",
            "cn-north-1",
            "https://b.s3.cn-north-1.amazonaws.com.cn/k",
        ),
        (
            "s3://a.b/k",
            "us-east-1",
            "https://s3.us-east-1.amazonaws.com/a.b/k",
        ),
        (
            "s3://Old_B/k",
            "us-east-1",
            "https://s3.us-east-1.amazonaws.com/Old_B/k",
        ),
        (express, "us-west-2", zonal),
    ] {
        assert_eq!(url(at, &[("s3.region", region)]).await.unwrap(), expected);
    }
    let elsewhere = url(express, &[("s3.region", "eu-west-1")]).await;
    assert_eq!(elsewhere.unwrap_err().kind(), ErrorKind::InvalidConfig);
}

#[tokio::test]
async fn directory_buckets_and_their_access_points_are_always_in_the_host() {
    let zone = "s3express-usw2-az1.us-west-2.amazonaws.com";
    for bucket in ["b1--usw2-az1--x-s3", "point--usw2-az1--xa-s3"] {
        for endpoint in ["", &format!("https://{zone}")] {
            let settings = [("s3.region", "us-west-2"), ("s3.endpoint", endpoint)];
            let found = url(&format!("s3://{bucket}/k"), &settings).await;
            assert_eq!(found.unwrap(), format!("https://{bucket}.{zone}/k"));
        }
    }
}

#[tokio::test]
async fn an_endpoint_keeps_its_port_and_path() {
    for (endpoint, path_style, expected) in [
        ("http://h:9000/", "", "http://h:9000/b/k"),
        ("https://h/base/", "", "https://h/base/b/k"),
        ("https://h:8443/base", "false", "https://b.h:8443/base/k"),
        (
            "http://127.0.0.1:9000",
            "false",
            "http://127.0.0.1:9000/b/k",
        ),
        ("http://[::1]:9000", "false", "http://[::1]:9000/b/k"),
    ] {
        let more = [
            ("s3.endpoint", endpoint),
            ("s3.path-style-access", path_style),
        ];
        assert_eq!(url("s3://b/k", &more).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_buckets_url_is_no_endpoint_but_a_server_may_share_its_name() {
    for (endpoint, path_style, is_refused) in [
        ("http://h/lake", "", true),
        ("http://h/lake", "false", true),
        ("http://127.0.0.1:9000/base/lake/", "true", true),
        ("https://lake.s3.eu-west-1.amazonaws.com", "", true),
        ("https://lake.s3.eu-west-1.amazonaws.com", "true", true),
        ("https://lake.nyc3.store.test", "", true),
        ("https://lake.store.test", "true", false),
        ("https://lakes.store.test/lakes", "", false),
        ("http://lake:9000", "", false),
        ("http://lake.default.svc.cluster.local:9000", "", false),
    ] {
        let more = [
            ("s3.endpoint", endpoint),
            ("s3.path-style-access", path_style),
        ];
        match url("s3://lake/n", &more).await {
            Ok(url) => assert!(!is_refused && url == format!("{endpoint}/lake/n"), "{url}"),
            Err(error) => {
                assert!(
                    is_refused && error.message().contains("s3.endpoint"),
                    "{error}"
                );
                assert_eq!(error.kind(), ErrorKind::InvalidConfig);
            }
        }
    }
}

#[tokio::test]
async fn the_addressing_style_is_read_as_people_type_it() {
    let proxy = Scripted::with(agreeable);
    for (key, value, expected) in [
        ("s3.path-style-access", "true", "http://h.test/b/k"),
        ("s3.path-style-access", " TRUE ", "http://h.test/b/k"),
        ("s3.path-style-access", "false", "http://b.h.test/k"),
        ("s3.path-style-access", "False", "http://b.h.test/k"),
        ("s3.force-virtual-addressing", "true", "http://b.h.test/k"),
        ("s3.force-virtual-addressing", "false", "http://h.test/b/k"),
    ] {
        let more = [("s3.proxy-uri", &*proxy.url()), (key, value)];
        let storage = Storage::from_properties(properties("http://h.test", &more)).unwrap();
        storage.stat("s3://b/k").await.unwrap();
        assert_eq!(proxy.take_requests()[0].uri, expected, "{key}={value}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    for settings in [
        &[("s3.path-style-access", "nope")][..],
        &[
            ("s3.path-style-access", "true"),
            ("s3.force-virtual-addressing", "true"),
        ],
        &[("s3.endpoint", "localhost:9000")],
        &[("s3.endpoint", "http://user:CANARY@h")],
        &[("s3.endpoint", "http://h/?sig=CANARY")],
        &[("s3.region", "other.test/")],
        &[("s3.checksum", "sha3")],
        &[("s3.acl", "a\nb")],
        &[("s3.sse.type", "rot13")],
        &[("s3.sse.key", "CANARY")],
        &[("s3.sse.key", "CANARY"), ("s3.sse.type", "custom")],
        &[("s3.secret-access-key", "")],
        &[("s3.access-key-id", "")],
        &[("s3.session-token", "CANARY\nx")],
        &[
            ("client.assume-role.timeout-sec", "5"),
            ("client.assume-role.arn", "r"),
        ],
    ] {
        let error = config_error(settings);
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{settings:?}");
        let shown = format!("{error} {error:?}");
        assert!(
            shown.contains(settings[0].0) && !shown.contains("CANARY"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn keys_are_escaped_once() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[]);
    for (key, path) in [
        ("ä.txt", "/b/%C3%A4.txt"),
        ("[a]", "/b/%5Ba%5D"),
        ("%41", "/b/%2541"),
        ("t=2020-01-01 00%3A00/f", "/b/t%3D2020-01-01%2000%253A00/f"),
        ("c#1=x/f", "/b/c%231%3Dx/f"),
        ("a?b", "/b/a%3Fb"),
        ("a+b\\c\n", "/b/a%2Bb%5Cc%0A"),
        ("d//f", "/b/d//f"),
        ("/f", "/b//f"),
        ("a/%2e%2e/f", "/b/a/%252e%252e/f"),
    ] {
        storage.stat(format!("s3://b/{key}")).await.unwrap();
        assert_eq!(server.take_requests().pop().unwrap().uri, path);
    }
}

#[tokio::test]
async fn a_location_that_s3_cannot_hold_sends_nothing() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[]);
    let long = format!("s3://b/{}", "k".repeat(1025));
    for at in [
        "s3://b/a/../k",
        "s3://b/./k",
        "s3://b/..",
        &long,
        "s3:///k",
        "s3://../k",
        "s3://b:9000/k",
        "s3://b@other/k",
        "s3://b?x/k",
        "s3://b%2F/k",
    ] {
        let read = storage.read(at).await.unwrap_err();
        let write = storage.write(at, "x").await.unwrap_err();
        assert_eq!(
            [read.kind(), write.kind()],
            [ErrorKind::InvalidLocation; 2],
            "{at}"
        );
    }
    assert_eq!(calls(&server), []);
    storage.stat(&long[..long.len() - 1]).await.unwrap();
}

#[tokio::test]
async fn a_leading_slash_is_sent_only_to_a_store_that_keeps_it() {
    let invalid = Reply::xml_error(400, "XMinioInvalidObjectName");
    for (answer, writes) in [(Reply::new(404), 2), (invalid, 0), (Reply::new(200), 0)] {
        let server = Scripted::with(move |request| match request.path() {
            "/b//" => answer.clone(),
            _ => agreeable(request),
        });
        let storage = handle(&server, &[]);
        for _ in 0..2 {
            let refusal = storage.write("s3://b//k", "x").await.err();
            let expected = (writes == 0).then_some(ErrorKind::InvalidLocation);
            assert_eq!(refusal.map(|error| error.kind()), expected);
        }
        assert_eq!(sent(&server, Call::Put).len(), writes);
        assert!(writes == 0 || sent(&server, Call::Head).len() == 1);
    }
}

#[tokio::test]
async fn aliases_name_one_object_and_buckets_stay_apart() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[]);
    for at in ["s3://a/k", "s3a://a/k", "S3N://a/k"] {
        storage.stat(at).await.unwrap();
    }
    storage.delete("s3://b/k").await.unwrap();
    let requests = server.requests();
    let paths: Vec<_> = requests.iter().map(|request| request.path()).collect();
    assert_eq!(paths, ["/a/k", "/a/k", "/a/k", "/b/k"]);
}

#[tokio::test]
async fn a_directory_bucket_claims_no_order_and_is_sorted_by_the_handle() {
    let server = Scripted::always(page(&["d/c", "d/a", "d/d", "d/b"], None));
    let storage = handle(&server, &[]);
    let folder = "s3://b1--usw2-az1--x-s3/d/";
    assert!(
        !storage
            .capabilities(folder)
            .unwrap()
            .has(Capability::OrderedList)
    );
    let listed = storage
        .list(folder)
        .start_after("a")
        .ordered()
        .await
        .unwrap();
    let keys: Vec<_> = listed.iter().map(|entry| entry.location.key()).collect();
    assert_eq!(keys, ["d/b", "d/c", "d/d"]);
    let request = &server.requests()[0];
    assert_eq!(request.query("start-after"), None);
    assert!(
        request
            .header("authorization")
            .unwrap()
            .contains("/s3express/")
    );
}

#[tokio::test]
async fn a_presigned_url_lasts_from_a_second_to_a_week() {
    let storage = Storage::from_properties(properties("", &[])).unwrap();
    for (seconds, is_allowed) in [(0, false), (1, true), (604_800, true), (604_801, false)] {
        let valid_for = Duration::from_secs(seconds);
        match storage
            .presign("s3://b/k", PresignMethod::Get, valid_for)
            .await
        {
            Ok(presigned) => {
                assert!(is_allowed && presigned.url.contains(&format!("Expires={seconds}&")));
            }
            Err(error) => assert!(!is_allowed && error.kind() == ErrorKind::InvalidConfig),
        }
    }
}
