//! The properties of S3.

use storage_core::{Key, Role, declare_keys};

declare_keys! {
    /// The properties of S3.
    pub(crate) S3:
    /// The service's URL, for a store other than AWS.
    S3_ENDPOINT = Key::url("s3.endpoint");
    /// The region. Wins over `client.region`.
    S3_REGION = Key::text("s3.region");
    /// The region of every AWS client.
    CLIENT_REGION = Key::text("client.region");
    /// Whether the bucket goes in the path, not the host name.
    S3_PATH_STYLE_ACCESS = Key::flag("s3.path-style-access");
    /// Whether the bucket goes in the host name: the opposite of `s3.path-style-access`.
    S3_FORCE_VIRTUAL_ADDRESSING = Key::flag("s3.force-virtual-addressing");
    /// The proxy for S3. Wins over `http.proxy-uri`.
    S3_PROXY = Key::url("s3.proxy-uri").secret();
    /// How long a connection to S3 may take to open. Wins over `http.connect-timeout`.
    S3_CONNECT_TIMEOUT = Key::duration("s3.connect-timeout");
    /// Whether the caller agrees to pay for requests to a requester-pays bucket.
    S3_REQUESTER_PAYS = Key::flag("s3.requester-pays").or(&["s3.requester-pays-enabled", "s3.request-payer"]);
    /// Whether ETags go in conditions without their quotes, as some look-alikes need.
    S3_UNQUOTED_ETAGS = Key::flag("s3.unquoted-etags");
    /// Whether the store honours `If-Match` on a delete. By default only AWS is taken to.
    S3_CONDITIONAL_DELETE = Key::flag("s3.conditional-delete");
    /// The checksum that uploads carry: `crc32c`, `md5` or `none`.
    S3_CHECKSUM = Key::text("s3.checksum");
    /// Iceberg's switch for upload checksums. Off is the same as `s3.checksum=none`.
    S3_CHECKSUM_ENABLED = Key::flag("s3.checksum-enabled");
    /// Iceberg's name for the handle's part size.
    S3_PART_SIZE = storage_core::keys::PART_SIZE.or(&["s3.multipart.part-size-bytes"]);
    /// The storage class of new objects.
    S3_STORAGE_CLASS = Key::text("s3.write.storage-class");
    /// The canned access control list of new objects.
    S3_ACL = Key::text("s3.acl");

    /// The encryption of new objects: `none`, `s3`, `kms`, `dsse-kms` or `custom`.
    S3_SSE_TYPE = Key::text("s3.sse.type");
    /// The KMS key's id, or for `custom` the AES-256 key in base64.
    S3_SSE_KEY = Key::text("s3.sse.key").secret();
    /// The MD5 of a `custom` key, in base64. Computed if not given.
    S3_SSE_MD5 = Key::text("s3.sse.md5").secret();

    /// The access key's id.
    S3_ACCESS_KEY_ID = Key::text("s3.access-key-id").or(&["client.access-key-id"]).secret().credential();
    /// The access key's secret.
    S3_SECRET_ACCESS_KEY = Key::text("s3.secret-access-key").or(&["client.secret-access-key"]).secret().credential();
    /// The token of a temporary key.
    S3_SESSION_TOKEN = Key::text("s3.session-token").or(&["client.session-token"]).secret().credential();
    /// When a temporary key runs out, in milliseconds since 1970.
    S3_SESSION_TOKEN_EXPIRES_AT = Key::number("s3.session-token-expires-at-ms").credential();
    /// Whether requests go unsigned.
    S3_ALLOW_ANONYMOUS = Key::flag("s3.allow-anonymous").or(&["s3.anonymous"]).credential().role(Role::Anonymous);
    /// The profile to use from AWS's configuration files.
    S3_PROFILE = Key::text("s3.profile-name").or(&["client.profile-name", "s3.profile"]).credential();
    /// Whether the instance metadata service is left out of the search for credentials.
    S3_DISABLE_EC2_METADATA = Key::flag("s3.disable-ec2-metadata");
    /// Whether the environment's keys and settings, and AWS's configuration files, are ignored.
    S3_DISABLE_CONFIG_LOAD = Key::flag("s3.disable-config-load");

    /// A role to assume with the credentials that are given or found.
    ASSUME_ROLE_ARN = Key::text("client.assume-role.arn").or(&["client.role-arn", "s3.role-arn"]).credential();
    /// The external id that the role's trust policy asks for.
    ASSUME_ROLE_EXTERNAL_ID = Key::text("client.assume-role.external-id").secret().credential();
    /// The name of the role's session.
    ASSUME_ROLE_SESSION_NAME = Key::text("client.assume-role.session-name").or(&["client.role-session-name", "s3.role-session-name"]).credential();
    /// How long the role's session lasts, in seconds.
    ASSUME_ROLE_TIMEOUT = Key::number("client.assume-role.timeout-sec").credential();
    /// The region of the token service. Also the bucket's, if no other is set.
    ASSUME_ROLE_REGION = Key::text("client.assume-role.region");
    /// The URL of the token service, for one other than AWS's.
    STS_ENDPOINT = Key::url("client.sts.endpoint").or(&["sts.endpoint"]);

    /// The catalog endpoint that vends fresh keys: absolute, or relative to `uri`.
    S3_REFRESH_ENDPOINT = Key::text("client.refresh-credentials-endpoint").credential().role(Role::Renewal);
    /// Whether that endpoint is used. On by default.
    S3_REFRESH_ENABLED = Key::flag("client.refresh-credentials-enabled").role(Role::RenewalSwitch);

    /// Whether the catalog signs each request.
    S3_REMOTE_SIGNING_ENABLED = Key::flag("s3.remote-signing-enabled").role(Role::RemoteSigning);
    /// PyIceberg's way to turn remote signing on, with the value `S3V4RestSigner`.
    S3_SIGNER = Key::text("s3.signer").role(Role::RemoteSigning);
    /// The older name of `signer.uri`.
    S3_SIGNER_URI = Key::text("s3.signer.uri");
    /// The older name of `signer.endpoint`.
    S3_SIGNER_ENDPOINT = Key::text("s3.signer.endpoint");
}
