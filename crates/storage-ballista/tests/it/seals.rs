//! What a scheduler and an executor make of a seal, asked in this process, where errors have types.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use ballista_core::execution_plans::ShuffleWriterExec;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::object_store::ObjectStoreExt;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use storage_ballista::{Cluster, Storage};
use storage_io::{Credentials, ErrorKind};

use crate::{KEY, OTHER_KEY, kind, rows};

/// Sealed by Python's `cryptography` at the start of 2025: a handle for `mem://golden/inside/`.
const GOLDEN: &str = include_str!("../golden/sealed-v1.txt");
const GOLDEN_TASK: &str = include_str!("../golden/sealed-task-v1.txt");

fn cluster() -> Cluster {
    Cluster::new(KEY).unwrap()
}

fn client(cluster: &Cluster, storage: &Storage) -> Result<SessionState> {
    let config = SessionConfig::new().with_information_schema(true);
    let session = SessionStateBuilder::new_with_default_features().with_config(config);
    cluster.client(session, storage)
}

/// What the next query would send.
fn seal_of(client: &SessionState) -> String {
    let mut settings = client.config_options().entries().into_iter();
    let setting = settings.find(|setting| setting.key == "storage.handle");
    setting.unwrap().value.unwrap()
}

fn seal(cluster: &Cluster, storage: &Storage) -> String {
    seal_of(&client(cluster, storage).unwrap())
}

/// A node's settings, once `sealed` has arrived.
pub(crate) fn received(sealed: Option<&str>) -> SessionConfig {
    let config = cluster().scheduler(SchedulerConfig::default());
    let mut session = config.override_config_producer.as_ref().unwrap()();
    if let Some(sealed) = sealed {
        session.options_mut().set("storage.handle", sealed).unwrap();
    }
    session
}

fn plan(scheduler: &SchedulerConfig, sealed: Option<&str>) -> Result<SessionState> {
    scheduler.override_session_builder.as_ref().unwrap()(received(sealed))
}

fn run(executor: &ExecutorProcessConfig, sealed: Option<&str>) -> Arc<RuntimeEnv> {
    executor.override_runtime_producer.as_ref().unwrap()(&received(sealed)).unwrap()
}

async fn write(runtime: &RuntimeEnv, root: &str, key: &str) -> Result<()> {
    let store = runtime.object_store(ObjectStoreUrl::parse(root)?)?;
    store.put(&key.into(), "1".into()).await?;
    Ok(())
}

/// Seals an empty handle as the RFC says, with a time `age` seconds ago.
fn sealed_ago(age: i64) -> String {
    let root = Salt::new(HKDF_SHA256, b"storage-ballista v1").extract(KEY.as_bytes());
    let cipher = root.expand(&[b"cipher"], &CHACHA20_POLY1305).unwrap();
    let id = &URL_SAFE_NO_PAD.decode(&GOLDEN.trim()[3..]).unwrap()[..4];
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - age;
    let header = [id, &time.to_be_bytes(), &[0; 12]].concat();
    let mut body = Storage::new().to_bytes().unwrap();
    let nonce = Nonce::assume_unique_for_key([0; 12]);
    LessSafeKey::new(cipher.into())
        .seal_in_place_append_tag(nonce, Aad::from(&header), &mut body)
        .unwrap();
    format!("v1.{}", URL_SAFE_NO_PAD.encode([header, body].concat()))
}

/// A seal's age is looked at only once it has opened.
#[tokio::test]
async fn a_seal_from_over_15_minutes_away_opens_and_is_refused() {
    let scheduler = cluster().scheduler(Default::default());
    let executor = cluster().executor(Default::default());
    let (old, early) = (sealed_ago(901), sealed_ago(-960));
    for sealed in [GOLDEN.trim(), GOLDEN_TASK.trim(), &old, &early] {
        assert_eq!(kind(plan(&scheduler, Some(sealed))), ErrorKind::ClockSkew);
        let task = run(&executor, Some(sealed));
        let refused = write(&task, "mem://golden", "inside/a").await;
        assert_eq!(kind(refused), ErrorKind::ClockSkew);
    }
}

#[tokio::test]
async fn a_query_and_a_waiting_task_outlast_the_seals_that_they_came_with() {
    let scheduler = cluster().scheduler(Default::default());
    let executor = cluster().executor(Default::default());
    let produce = executor.override_runtime_producer.as_ref().unwrap();
    let sealed = sealed_ago(897);
    let query = plan(&scheduler, Some(&sealed)).unwrap();
    let waiting = received(Some(&sealed));
    produce(&waiting).unwrap();

    tokio::time::sleep(Duration::from_secs(4)).await;
    let late = write(&run(&executor, Some(&sealed)), "mem://long", "a").await;
    assert_eq!(kind(late), ErrorKind::ClockSkew);
    for task in [
        produce(&waiting.clone()).unwrap(),
        run(&executor, Some(&seal_of(&query))),
    ] {
        write(&task, "mem://long", "a").await.unwrap();
    }
}

#[test]
fn a_tasks_seal_starts_no_query() {
    let scheduler = || cluster().scheduler(Default::default());
    let query = plan(&scheduler(), Some(&seal(&cluster(), &Storage::new()))).unwrap();
    let logged = seal_of(&query);
    let renamed = logged.replacen("t1", "v1", 1);
    for (sealed, expected) in [
        (logged, ErrorKind::CredentialsInvalid),
        (renamed, ErrorKind::Corrupt),
    ] {
        assert_eq!(kind(plan(&scheduler(), Some(&sealed))), expected);
    }
}

#[test]
fn an_executor_takes_a_seal_only_with_a_plan_from_its_scheduler() {
    let encode = |codec: &dyn PhysicalExtensionCodec| {
        let input = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
        let root = ShuffleWriterExec::try_new("job".into(), 1, input, String::new());
        physical_plan_to_bytes_with_extension_codec(Arc::new(root.unwrap()), codec).unwrap()
    };
    let planned_with = |key| {
        let scheduler = Cluster::new(key).unwrap().scheduler(Default::default());
        encode(scheduler.override_physical_codec.as_deref().unwrap())
    };
    let executor = cluster().executor(Default::default());
    let decode = |plan: &[u8], sealed| {
        let task = TaskContext::default().with_session_config(received(sealed));
        let codec = executor.override_physical_codec.as_deref().unwrap();
        physical_plan_from_bytes_with_extension_codec(plan, &task, codec)
    };
    let of_query = seal(&cluster(), &Storage::new());
    let query = plan(&cluster().scheduler(Default::default()), Some(&of_query));
    let of_task = seal_of(&query.unwrap());

    decode(&planned_with(KEY), Some(&of_task)).unwrap();
    let unsigned = encode(&BallistaPhysicalExtensionCodec::default());
    for plan in [unsigned, planned_with(OTHER_KEY)] {
        for logged in [&of_query, &of_task] {
            let refused = decode(&plan, Some(logged));
            assert_eq!(kind(refused), ErrorKind::CredentialsInvalid);
        }
        decode(&plan, None).unwrap();
    }
}

#[tokio::test]
async fn no_process_serves_its_disk_unless_told_to() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    for (cluster, is_served) in [
        (cluster(), false),
        (cluster().allow_schemes(["file"]).unwrap(), true),
    ] {
        let client = client(&cluster, &Storage::new()).unwrap();
        let scheduler = cluster.scheduler(Default::default());
        let query = plan(&scheduler, Some(&seal_of(&client))).unwrap();
        let executor = cluster.executor(Default::default());
        let task = run(&executor, Some(&seal_of(&query)));
        for runtime in [client.runtime_env(), query.runtime_env(), &task] {
            let written = write(runtime, "file://", file.to_str().unwrap()).await;
            match is_served {
                true => written.unwrap(),
                false => assert_eq!(kind(written), ErrorKind::PermissionDenied),
            }
            assert_eq!(file.exists(), is_served);
        }
    }
}

#[tokio::test]
async fn a_bad_seal_is_a_typed_error_on_both_kinds_of_node() {
    let scheduler = cluster().scheduler(Default::default());
    let executor = cluster().executor(Default::default());
    let good = seal(&cluster(), &Storage::new());
    let foreign = seal(&Cluster::new(OTHER_KEY).unwrap(), &Storage::new());
    let mut cases = vec![
        (foreign, ErrorKind::CredentialsInvalid),
        (good.replacen("v1", "v2", 1), ErrorKind::Unsupported),
        ("v1.é".to_owned(), ErrorKind::Corrupt),
        (
            r#"{"format":1,"properties":{}}"#.to_owned(),
            ErrorKind::Corrupt,
        ),
        (good.repeat(100_000), ErrorKind::TooLarge),
    ];
    cases.extend((0..good.len()).map(|end| (good[..end].to_owned(), ErrorKind::Corrupt)));
    let bytes = URL_SAFE_NO_PAD.decode(&good[3..]).unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        let expected = match at {
            0..4 => ErrorKind::CredentialsInvalid,
            _ => ErrorKind::Corrupt,
        };
        cases.push((format!("v1.{}", URL_SAFE_NO_PAD.encode(changed)), expected));
    }
    for (sealed, expected) in &cases {
        assert_eq!(kind(plan(&scheduler, Some(sealed))), *expected);
        let task = run(&executor, Some(sealed));
        assert_eq!(kind(write(&task, "mem://bad", "a").await), *expected);
    }
    let task = run(&executor, Some(&good));
    write(&task, "mem://bad", "a").await.unwrap();
}

#[tokio::test]
async fn with_no_seal_no_store_is_served() {
    let planned = plan(&cluster().scheduler(Default::default()), None).unwrap();
    let task = run(&cluster().executor(Default::default()), None);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    for runtime in [planned.runtime_env(), &task] {
        let refused = write(runtime, "file://", file.to_str().unwrap()).await;
        assert_eq!(kind(refused), ErrorKind::CredentialsMissing);
    }
    assert!(!file.exists());
}

#[test]
fn a_seal_serves_one_query() {
    let scheduler = cluster().scheduler(Default::default());
    let client = client(&cluster(), &Storage::new()).unwrap();
    let first = seal_of(&client);
    plan(&scheduler, Some(&first)).unwrap();
    plan(&scheduler, Some(&seal_of(&client))).unwrap();
    assert_eq!(
        kind(plan(&scheduler, Some(&first))),
        ErrorKind::CredentialsInvalid
    );
}

#[tokio::test]
async fn the_limits_of_the_cluster_and_of_the_handle_both_hold() {
    let limited = cluster().allow_schemes([" MEM:// ", "s3"]).unwrap();
    let executor = limited.executor(Default::default());
    let task = |allowed: &str| {
        let storage = Storage::builder().allow_schemes([allowed]).build().unwrap();
        run(&executor, Some(&seal(&cluster(), &storage)))
    };
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    write(&task("mem,file"), "memory://limits", "a")
        .await
        .unwrap();
    let on_disk = write(&task("mem,file"), "FILE://", file.to_str().unwrap()).await;
    assert_eq!(kind(on_disk), ErrorKind::PermissionDenied);
    let in_memory = write(&task("file"), "mem://limits", "a").await;
    assert_eq!(kind(in_memory), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn allowed_schemes_hold_on_the_client_too_and_must_be_linked() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "first line\n1\n").unwrap();
    let path = file.path().display();
    let create = format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{path}'");
    let create_with = async |schemes| {
        let limited = cluster().allow_schemes([schemes]).unwrap();
        let state = client(&limited, &Storage::new()).unwrap();
        rows(&SessionContext::new_with_state(state), &create).await
    };
    assert_eq!(kind(create_with("s3").await), ErrorKind::PermissionDenied);
    create_with("s3, file").await.unwrap();
    assert_eq!(
        kind(cluster().allow_schemes(["s3,s4"])),
        ErrorKind::UnknownScheme
    );
}

#[test]
fn footers_are_kept_by_handle_even_if_a_given_producer_shares_one_runtime() {
    let shared = RuntimeEnvBuilder::new().build_arc().unwrap();
    let (given, calls) = (shared.clone(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let executor = cluster().executor(ExecutorProcessConfig {
        session_runtime_cache_capacity: 2,
        override_runtime_producer: Some(Arc::new(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(given.clone())
        })),
        ..Default::default()
    });
    let footers = |region| {
        let storage = Storage::from_properties([("s3.region", region)]).unwrap();
        let task = run(&executor, Some(&seal(&cluster(), &storage)));
        assert!(Arc::ptr_eq(&task.disk_manager, &shared.disk_manager));
        task.cache_manager.get_file_metadata_cache()
    };
    let first = footers("a");
    assert!(Arc::ptr_eq(&first, &footers("a")));
    assert!(!Arc::ptr_eq(&first, &footers("b")));
    footers("c");
    assert!(!Arc::ptr_eq(&first, &footers("a")), "only two are kept");
    assert_eq!(calls.load(Ordering::Relaxed), 5);
}

#[test]
fn a_scheduler_keeps_16_handles() {
    let scheduler = cluster().scheduler(Default::default());
    let footers = |n: usize| {
        let storage = Storage::from_properties([("s3.region", format!("r{n}"))]).unwrap();
        let query = plan(&scheduler, Some(&seal(&cluster(), &storage))).unwrap();
        query.runtime_env().cache_manager.get_file_metadata_cache()
    };
    let kept = Vec::from_iter((0..17).map(footers));
    assert!(Arc::ptr_eq(&kept[1], &footers(1)));
    assert!(!Arc::ptr_eq(&kept[0], &footers(0)));
}

#[test]
fn a_key_may_have_space_around_it_but_not_be_short() {
    let typed = Cluster::new(&format!("\u{feff} {KEY}\r\n")).unwrap();
    let sealed = seal(&typed, &Storage::new());
    plan(&cluster().scheduler(Default::default()), Some(&sealed)).unwrap();
    for short in ["", &" ".repeat(40), &KEY[..31]] {
        assert_eq!(kind(Cluster::new(short)), ErrorKind::InvalidConfig);
    }
}

#[test]
fn a_handle_that_cannot_travel_is_refused_on_the_client() {
    let provider = |_| async { Ok(Credentials::s3("id", "secret")) };
    let closure = Storage::builder().credential_provider(provider).build();
    assert_eq!(
        kind(client(&cluster(), &closure.unwrap())),
        ErrorKind::Unsupported
    );

    let with_token =
        |length| Storage::from_properties([("s3.session-token", "x".repeat(length))]).unwrap();
    let room = Cluster::MAX_HANDLE_SIZE + 1 - with_token(1).to_bytes().unwrap().len();
    assert_eq!(
        kind(client(&cluster(), &with_token(room + 1))),
        ErrorKind::TooLarge
    );
    let largest = seal(&cluster(), &with_token(room));
    plan(&cluster().scheduler(Default::default()), Some(&largest)).unwrap();
}

#[tokio::test]
async fn settings_and_debug_output_show_no_secret() {
    let keys = [
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "canary"),
    ];
    let state = client(&cluster(), &Storage::from_properties(keys).unwrap()).unwrap();
    let sealed = seal_of(&state);
    let planned = plan(&cluster().scheduler(Default::default()), Some(&sealed)).unwrap();
    let decoded = URL_SAFE_NO_PAD.decode(&sealed[3..]).unwrap();
    let mut shown = format!("{:?} {}", cluster(), String::from_utf8_lossy(&decoded));
    for (state, setting) in [
        (state, "storage.handle,v1."),
        (planned, "storage.handle,t1."),
    ] {
        let stores = &state.runtime_env().object_store_registry;
        let store = stores.get_store(&"s3://lake".parse().unwrap()).unwrap();
        shown += &format!("{state:?} {stores:?} {store:?} {store}");
        let context = SessionContext::new_with_state(state);
        for sql in [
            "SHOW ALL VERBOSE",
            "SELECT * FROM information_schema.df_settings",
        ] {
            let settings = rows(&context, sql).await.unwrap().concat();
            assert!(settings.contains(setting));
            shown += &settings;
        }
    }
    assert!(!shown.contains("canary") && !shown.contains(KEY));
}

#[tokio::test]
async fn sql_cannot_swap_the_handle() {
    let context = SessionContext::new_with_state(client(&cluster(), &Storage::new()).unwrap());
    let set = format!("SET storage.handle = '{}'", GOLDEN.trim());
    assert_eq!(kind(rows(&context, &set).await), ErrorKind::InvalidConfig);
}
