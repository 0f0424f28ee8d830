//! SFTP, against OpenSSH's server on loopback.
//!
//! opendal runs the `ssh` that it finds on `PATH`, which would read and write the user's own
//! files. So the test runs itself again, with an `ssh` that has a configuration of its own.

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use futures::StreamExt;
use storage_io::{Capability, ErrorKind, Storage};
use storage_opendal as _;
use storage_testkit::{check_keys, conformance};
use tempfile::TempDir;

const SERVER: &str = "STORAGE_TEST_SFTP";

/// Serves each connection with an `sshd` of its own, as inetd would, so none outlives its client.
fn start_server(home: &Path) -> u16 {
    for key in ["host", "user"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(home.join(key));
        assert!(keygen.status().expect("this test needs OpenSSH").success());
    }
    let at = home.display();
    let config = format!(
        "HostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nStrictModes no\nUsePAM no\n\
         PasswordAuthentication no\nKexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
    );
    fs::write(home.join("sshd_config"), config).unwrap();
    // Only a server that runs as root needs this, and only root can make it.
    let _ = fs::create_dir_all("/run/sshd");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, home) = (listener.local_addr().unwrap().port(), home.to_owned());
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let end = |client: &TcpStream| OwnedFd::from(client.try_clone().unwrap());
            client.set_nodelay(true).unwrap();
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-i", "-f"]).arg(home.join("sshd_config"));
            sshd.stdin(end(&client)).stdout(end(&client));
            thread::spawn(move || sshd.status().expect("this test needs OpenSSH's server"));
        }
    });
    port
}

#[tokio::test(flavor = "multi_thread")]
async fn sftp() {
    if let Ok(server) = env::var(SERVER) {
        let (port, home) = server.split_once(' ').unwrap();
        return check(port, home).await;
    }
    let folder = TempDir::new().unwrap();
    let (home, path) = (folder.path(), env::var("PATH").unwrap());
    let (port, at) = (start_server(home), home.display());
    let script = format!(
        "#!/bin/sh\nPATH='{path}' exec ssh -F none -o UserKnownHostsFile='{at}/known_hosts' \
         -o IdentityAgent=none \"$@\"\n"
    );
    fs::write(home.join("ssh"), script).unwrap();
    fs::set_permissions(home.join("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again
        .args(["--exact", "sftp::sftp"])
        .env("PATH", format!("{at}:{path}"))
        .env("XDG_STATE_HOME", home);
    assert!(
        again
            .env(SERVER, format!("{port} {at}"))
            .status()
            .unwrap()
            .success()
    );
}

async fn check(port: &str, home: &str) {
    let (root, key_file) = (Path::new(home), format!("{home}/user"));
    let url = |key: &str| format!("sftp://127.0.0.1:{port}{home}/{key}");
    let settings = [("sftp.key-file", &*key_file), ("io.max-connections", "4")];
    let strict = Storage::from_properties(settings).unwrap();
    assert!(
        strict.stat(url("user.pub")).await.is_err(),
        "an unknown host was trusted"
    );
    let storage = strict
        .to_builder()
        .property("sftp.known-hosts", "Add")
        .build()
        .unwrap();

    use Capability::*;
    let capabilities = storage.capabilities(url("")).unwrap();
    assert!(
        capabilities
            .iter()
            .eq([Write, CreateIfAbsent, Delete, List])
    );
    conformance(&storage, url("t"))
        .listing_size(130)
        .await
        .assert_passed();
    check_keys(&storage, url("t"), 1, 96).await.unwrap();

    for key in ["keep/k", "doomed/k"] {
        storage.write(url(key), "x").await.unwrap();
    }
    for (link, target) in [
        ("doomed/dir", "../keep"),
        ("doomed/file", "k"),
        ("doomed/loop", "."),
        ("itself", "keep"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    let listing = storage.list(url("doomed")).recursive().ordered();
    let rows = listing.map(|row| match row {
        Ok(entry) => Ok(entry.location.to_string()),
        Err(error) => Err(error.location().unwrap().to_string()),
    });
    let mut rows: Vec<_> = rows.collect().await;
    rows.sort();
    let [file, k, dir, ring] =
        ["file", "k", "dir", "loop"].map(|name| url(&format!("doomed/{name}")));
    assert_eq!(rows, [Ok(file.clone()), Ok(k.clone()), Err(dir), Err(ring)]);

    // A write goes through a link, so the source is all that there is.
    let error = storage.rename(&k, &file).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsettled);
    assert_eq!(fs::read(root.join("doomed/k")).unwrap(), b"x");

    for prefix in ["doomed", "itself"] {
        storage.delete_prefix(url(prefix)).await.unwrap();
        assert!(root.join(prefix).symlink_metadata().is_err(), "{prefix}");
    }
    assert_eq!(fs::read(root.join("keep/k")).unwrap(), b"x");

    // opendal's client cannot decode such a listing. That must not pass for an empty one.
    fs::write(root.join("keep").join(OsStr::from_bytes(b"\xff")), "").unwrap();
    let once = storage
        .to_builder()
        .property("retry.max-attempts", "1")
        .build();
    let error = once.unwrap().list(url("keep")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unknown);
}
