//! Other engines as the clients of `storage iceberg serve`.

mod crashes;
mod server;
mod sql;

use storage_test_servers::external::python;

use self::server::Server;

#[test]
fn pyicebergs_own_suite_passes() {
    let warehouse = tempfile::tempdir().unwrap();
    let server = Server::start(warehouse.path());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/served/suite.py");
    let mut suite = python();
    let output = suite
        .args(["-B", script, &server.uri, server::TOKEN])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    // The count shows that none was skipped or left out.
    assert!(
        output.status.success() && printed.contains("\n49 passed"),
        "{printed}"
    );
}
