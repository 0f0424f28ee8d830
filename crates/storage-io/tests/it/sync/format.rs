//! The record's stored form.

use std::fs;

use super::*;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/sync-1");

/// Lists one object that cannot be read, so only a record can show it to be unchanged.
#[derive(Debug)]
struct Listed;

#[async_trait]
impl Layer for Listed {
    async fn list(&self, _: &Arc<dyn Backend>, at: &Location, _: &ListRequest) -> Result<ListPage> {
        let metadata = Metadata::new(3).with_version(Version::new(format!("{}-1", at.authority())));
        Ok(ListPage::new(
            vec![ListEntry::Object("t/x/a".into(), metadata)],
            None,
        ))
    }
}

#[tokio::test]
async fn a_record_of_format_1_is_read_and_written_again_the_same() {
    let (site, golden) = (
        Site::new(),
        fs::read_dir(GOLDEN).unwrap().next().unwrap().unwrap(),
    );
    let storage = site.through(Listed);
    let sync = || {
        storage
            .sync(mem("from/t"), mem("to/t"))
            .record_in(site.path(""))
    };
    assert_eq!(sync().await.unwrap_err().kind(), ErrorKind::NotFound);

    let record = site.path("").join(golden.file_name());
    fs::copy(golden.path(), &record).unwrap();
    assert_eq!(sync().await.unwrap().unchanged, 1);
    assert_eq!(fs::read(record).unwrap(), fs::read(golden.path()).unwrap());
}
