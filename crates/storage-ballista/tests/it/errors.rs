//! A real failure keeps its kind and effect through the errors of each library above the handle.

use std::error::Error;
use std::io;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, record_batch};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::DataFusionError;
use datafusion::object_store::buffered::{BufReader, BufWriter};
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::{AsyncArrowWriter, ParquetRecordBatchStreamBuilder};
use storage_ballista::{Storage, context};
use storage_io::{Effect, ErrorKind};
use storage_object_store::classify;
use storage_object_store::v0_13::Adapter;
use storage_test_servers::external::minio;
use storage_test_servers::{Fault, FaultProxy, Request};
use tokio::runtime::Handle;

use crate::lake::reads_columns;
use crate::{declare, rows};

const MISSING: (ErrorKind, Effect) = (ErrorKind::NotFound, Effect::NotApplied);
const THROTTLED: (ErrorKind, Effect) = (ErrorKind::RateLimited, Effect::NotApplied);
const LOST: (ErrorKind, Effect) = (ErrorKind::Connection, Effect::Unknown);

struct Site {
    proxy: FaultProxy,
    url: String,
    storage: Storage,
    store: Arc<dyn ObjectStore>,
}

impl Site {
    async fn new() -> Self {
        let (proxy, url) = (
            FaultProxy::start(&minio().endpoint()),
            minio().bucket().await.url,
        );
        let storage = Storage::builder()
            .properties(minio().properties())
            .property("s3.endpoint", proxy.url())
            .property("retry.max-attempts", "2");
        let storage = storage.build().unwrap();
        let store = Arc::new(Adapter::new(storage.clone(), &url).unwrap());
        Self {
            proxy,
            url,
            storage,
            store,
        }
    }

    fn lose_replies_to_writes(&self) {
        self.proxy
            .set_rule(|request| match request.method.as_str() {
                "PUT" => Fault::LoseReply,
                _ => Fault::None,
            });
    }

    /// Scans a new table in a new session, so with nothing cached, while `failing` is throttled.
    async fn failed_scan(
        &self,
        format: &str,
        setting: &str,
        failing: fn(&Request) -> bool,
    ) -> DataFusionError {
        self.proxy.heal().await;
        let (context, at) = (context(self.storage.clone()), &self.url);
        let place = format!("'{at}{format}/t.{format}'");
        let copy = format!("COPY (SELECT value AS n FROM range(1000)) TO {place}");
        rows(&context, &copy).await.unwrap();
        rows(&context, &format!("SET datafusion.execution.{setting}"))
            .await
            .unwrap();
        self.proxy.set_rule(move |request| match failing(request) {
            true => Fault::Throttle,
            false => Fault::None,
        });
        let create = format!(
            "CREATE EXTERNAL TABLE t (n BIGINT) STORED AS {format} LOCATION '{at}{format}/'"
        );
        rows(&context, &create).await.unwrap();
        let query = "SELECT sum(a.n) FROM t a JOIN t b ON a.n = b.n";
        rows(&context, query).await.unwrap_err()
    }
}

fn lists(request: &Request) -> bool {
    request.query("list-type").is_some()
}

fn reads(request: &Request) -> bool {
    !lists(request)
}

#[track_caller]
fn found(error: &(dyn Error + 'static)) -> (ErrorKind, Effect) {
    let found = classify(error).unwrap_or_else(|| panic!("no kind: {error:?}"));
    (found.kind(), found.effect())
}

fn batch() -> RecordBatch {
    use datafusion::arrow::datatypes as arrow_schema;
    record_batch!(("n", Int32, [1, 2, 3])).unwrap()
}

#[tokio::test]
async fn through_object_store() {
    let site = Site::new().await;
    let missing = site.store.get(&"a".into()).await.unwrap_err();
    assert_eq!(found(&missing), MISSING);
    site.lose_replies_to_writes();
    let lost = site.store.put(&"a".into(), "1".into()).await.unwrap_err();
    assert_eq!(found(&lost), LOST);
    assert_eq!(site.store.head(&"a".into()).await.unwrap().size, 1);
}

/// One object as blocking I/O, which is all that Arrow's own readers and writers take.
struct Blocking(Arc<dyn ObjectStore>);

impl io::Read for Blocking {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Handle::current().block_on(self.0.get(&"a".into()))?;
        Ok(0)
    }
}

impl io::Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Handle::current().block_on(self.0.put(&"a".into(), bytes.to_vec().into()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn through_arrow_as_an_io_error() {
    let site = Site::new().await;
    site.lose_replies_to_writes();
    let (missing, lost) = tokio::task::block_in_place(|| {
        let read = StreamReader::try_new(Blocking(site.store.clone()), None);
        let write = StreamWriter::try_new(Blocking(site.store.clone()), &batch().schema());
        (read.err().unwrap(), write.err().unwrap())
    });
    for (error, expected) in [(missing, MISSING), (lost, LOST)] {
        assert!(matches!(error, ArrowError::IoError(..)), "{error:?}");
        assert_eq!(found(&error), expected);
        assert_eq!(found(&DataFusionError::from(error)), expected);
    }
}

#[tokio::test]
async fn through_parquet() {
    let site = Site::new().await;
    let (store, path) = (&site.store, "a.parquet".into());
    site.lose_replies_to_writes();
    let sink = BufWriter::new(store.clone(), "a.parquet".into());
    let mut writer = AsyncArrowWriter::try_new(sink, batch().schema(), None).unwrap();
    writer.write(&batch()).await.unwrap();
    let lost = writer.close().await.unwrap_err();

    let landed = store.head(&path).await.unwrap();
    store.delete(&path).await.unwrap();
    let reader = ParquetRecordBatchStreamBuilder::new(BufReader::new(store.clone(), &landed));
    let missing = reader.await.err().unwrap();
    for (error, expected) in [(missing, MISSING), (lost, LOST)] {
        assert_eq!(found(&error), expected);
        assert_eq!(found(&DataFusionError::from(error)), expected);
    }
}

/// Checks it as it is, and as DataFusion hands it to a user of Arrow.
#[track_caller]
fn check_both_ways(error: DataFusionError, expected: (ErrorKind, Effect)) {
    assert_eq!(found(&error), expected);
    let error = ArrowError::from(error);
    assert!(matches!(error, ArrowError::ExternalError(_)), "{error:?}");
    assert_eq!(found(&error), expected);
}

#[tokio::test]
async fn through_a_datafusion_scan_and_arrow_as_an_external_error() {
    let site = Site::new().await;
    for (format, failing) in [
        ("parquet", lists as fn(&Request) -> bool),
        ("parquet", reads),
        ("parquet", reads_columns),
        ("csv", reads),
        ("json", reads),
    ] {
        let error = site
            .failed_scan(format, "collect_statistics = true", failing)
            .await;
        check_both_ways(error, THROTTLED);
    }
}

#[tokio::test]
async fn through_a_datafusion_write_and_arrow_as_an_external_error() {
    let site = Site::new().await;
    site.lose_replies_to_writes();
    let context = context(site.storage.clone());
    for format in ["parquet", "arrow"] {
        let copy = format!("COPY (SELECT 1 AS n) TO '{}t.{format}'", site.url);
        check_both_ways(rows(&context, &copy).await.unwrap_err(), LOST);
    }
}

/// The manual lists these. When DataFusion mends one, this fails and the list gets shorter.
#[tokio::test]
async fn datafusion_drops_the_cause_in_two_places() {
    let site = Site::new().await;
    let footer = site
        .failed_scan("parquet", "collect_statistics = false", reads)
        .await;
    assert!(classify(&footer).is_none(), "{footer:?}");
    assert!(footer.to_string().contains("rate limited"), "{footer}");

    site.lose_replies_to_writes();
    let copy = format!("COPY (SELECT 1 AS n) TO '{}t.csv'", site.url);
    let text = rows(&context(site.storage.clone()), &copy)
        .await
        .unwrap_err();
    assert!(classify(&text).is_none(), "{text:?}");
    assert!(text.to_string().contains("may have been written"), "{text}");
}

#[tokio::test]
async fn through_schema_inference() {
    let bucket = minio().bucket().await;
    let storage = Storage::builder().properties(bucket.properties);
    let storage = storage.property("s3.secret-access-key", "wrong").build();
    let refused = declare(&context(storage.unwrap()), "t", &bucket.url).await;
    let expected = (ErrorKind::CredentialsInvalid, Effect::NotApplied);
    assert_eq!(found(&refused.unwrap_err()), expected);
}

#[tokio::test]
async fn an_error_of_the_query_itself_has_no_kind() {
    let context = context(Storage::new());
    for sql in [
        "SELEC 1",
        "SELECT * FROM absent",
        "SELECT absent FROM range(1)",
        "SELECT 1 / value FROM range(1)",
    ] {
        let error = rows(&context, sql).await.unwrap_err();
        assert!(classify(&error).is_none(), "{error:?}");
    }
}
