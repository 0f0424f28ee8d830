//! What Cargo makes of our manifests. Nothing here compiles anything.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn cargo_tree(folder: &Path) -> Output {
    Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--edges=normal", "--prefix=none"])
        .current_dir(folder)
        // Resolve as a user of the one crate would.
        .env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION")
        .output()
        .unwrap()
}

/// Resolves a program that depends on two releases of `storage-core`, each with our manifest.
fn resolve_two_cores(edit_manifest: impl Fn(String) -> String) -> Output {
    let scratch = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = scratch.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let read = |path: &str| fs::read_to_string(Path::new(WORKSPACE).join(path)).unwrap();
    for (release, version) in [("old", "100.0.0"), ("new", "101.0.0")] {
        let core = format!("{release}/crates/storage-core");
        let manifest = read("crates/storage-core/Cargo.toml").replace(
            "\nversion.workspace = true",
            &format!("\nversion = \"{version}\""),
        );
        write(&format!("{release}/Cargo.toml"), &read("Cargo.toml"));
        write(&format!("{core}/Cargo.toml"), &edit_manifest(manifest));
        write(&format!("{core}/build.rs"), "");
        write(&format!("{core}/src/lib.rs"), "");
    }
    write("program/src/main.rs", "");
    write("program/Cargo.lock", &read("Cargo.lock"));
    write(
        "program/Cargo.toml",
        r#"
        package = { name = "program", edition = "2024" }
        [dependencies]
        old = { package = "storage-core", path = "../old/crates/storage-core" }
        new = { package = "storage-core", path = "../new/crates/storage-core" }
        [workspace]
        "#,
    );
    cargo_tree(&scratch.path().join("program"))
}

#[test]
fn two_versions_of_the_core_refuse_to_link() {
    let refused = resolve_two_cores(|manifest| manifest);
    let errors = String::from_utf8_lossy(&refused.stderr);
    assert!(!refused.status.success());
    assert!(errors.contains(r#"links = "storage-core""#), "{errors}");

    let control = resolve_two_cores(|manifest| manifest.replace("\nlinks =", "\n# links ="));
    let errors = String::from_utf8_lossy(&control.stderr);
    assert!(control.status.success(), "{errors}");
}
