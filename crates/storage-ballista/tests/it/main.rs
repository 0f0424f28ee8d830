//! DataFusion and Ballista through one handle, against MinIO and DuckDB.

mod cluster;
mod errors;
mod lake;
mod nodes;
mod one_process;
mod seals;
mod twins;

use std::error::Error;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use storage_io::ErrorKind;

const KEY: &str = "the key of the tests, which is no secret";
const OTHER_KEY: &str = "another key, of some other cluster";

/// Each row of the result, with commas between its values.
async fn rows(context: &SessionContext, sql: &str) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in context.sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter();
            let values = values.map(|column| array_value_to_string(column, row));
            rows.push(values.collect::<Result<Vec<_>, _>>()?.join(","));
        }
    }
    Ok(rows)
}

async fn declare(context: &SessionContext, table: &str, location: &str) -> Result<()> {
    let sql = format!("CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION '{location}'");
    rows(context, &sql).await.map(drop)
}

#[track_caller]
fn kind<T, E: Error + 'static>(result: Result<T, E>) -> ErrorKind {
    let error = result.err().expect("a failure");
    let found = storage_ballista::classify(&error);
    found.unwrap_or_else(|| panic!("no kind: {error:?}")).kind()
}
