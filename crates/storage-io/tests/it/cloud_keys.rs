//! The keys of a cloud's backend, for factories that stand in for one.

use storage_io::{Key, Role, keys};

pub(crate) fn cloud_keys() -> Vec<Key> {
    let secret = |name| Key::text(name).secret().credential();
    let own = [
        Key::url("s3.endpoint"),
        Key::text("s3.region"),
        Key::flag("s3.path-style-access"),
        Key::flag("s3.disable-ec2-metadata"),
        keys::PART_SIZE.or(&["s3.multipart.part-size-bytes"]),
        secret("s3.access-key-id"),
        secret("s3.secret-access-key"),
        secret("s3.session-token"),
        Key::flag("s3.allow-anonymous")
            .credential()
            .role(Role::Anonymous),
        Key::text("client.refresh-credentials-endpoint")
            .credential()
            .role(Role::Renewal),
        Key::flag("client.refresh-credentials-enabled").role(Role::RenewalSwitch),
        Key::flag("s3.remote-signing-enabled").role(Role::RemoteSigning),
    ];
    [&own, keys::SIGNER, keys::CATALOG].concat()
}
