use storage_bundle::Storage;

/// Asserts that a key names one object under all of `roots`, which must be empty, and that a
/// listing answers in the spelling that was asked for.
pub(crate) async fn assert_one_object(storage: &Storage, roots: &[impl AsRef<str>]) {
    let at = |root: &str| format!("{root}t/c#1=x/a?b %41");
    let roots: Vec<&str> = roots.iter().map(AsRef::as_ref).collect();
    for writer in &roots {
        storage.write(at(writer), writer.to_string()).await.unwrap();
        for reader in &roots {
            assert_eq!(storage.read(at(reader)).await.unwrap(), *writer);
            let listed = storage.list(reader).recursive().await.unwrap();
            let listed: Vec<_> = listed.iter().map(|e| e.location.to_string()).collect();
            assert_eq!(listed, [at(reader)]);
        }
    }
    storage.delete(at(roots[0])).await.unwrap();
    for root in &roots {
        assert!(!storage.exists(at(root)).await.unwrap(), "{root}");
    }
}
