//! Recognising another tool's property that says where data goes, who writes it or how it is
//! encrypted, such as Hadoop's `fs.s3a.endpoint` or `object_store`'s `aws_access_key_id`.
//!
//! Tools differ in punctuation and in what they put first, and agree on a few words. So a name is
//! judged by the words that follow the one for the cloud.

use serde_json::Value;
use storage_core::Key;

/// Before the cloud's word, these mean another service of that cloud.
const OTHER_SERVICES: &[&str] = &["dynamodb", "glue", "kinesis", "metastore", "rest", "sqs"];
/// After it, these mean another service, or a detail that decides nothing by itself.
const DETAILS: &[&str] = &[
    "bucketkey",
    "cache",
    "duration",
    "dynamodb",
    "expir",
    "glue",
    "impl",
    "lifetime",
    "proxy",
    "region",
    "renew",
    "retry",
    "sessionname",
    "signer",
    "tag",
    "timeout",
    "ttl",
];
const FILLERS: &[&str] = &[
    "api", "base", "blob", "cloud", "custom", "dfs", "enable", "enabled", "fs", "kwargs",
    "override", "root", "service", "storage", "use",
];
const ENDPOINTS: &[&str] = &[
    "accounthost",
    "accounturl",
    "authority",
    "clientendpoint",
    "clientendpointurl",
    "emulator",
    "emulatorhost",
    "endpoint",
    "endpointuri",
    "endpointurl",
    "host",
    "hostname",
    "uri",
    "url",
];
const LOGINS: &[&str] = &[
    "accessgrants",
    "accesskey",
    "accountkey",
    "authaccount",
    "clientid",
    "clientsecret",
    "connectionstring",
    "credential",
    "jsonkey",
    "keyfile",
    "masterkey",
    "privatekey",
    "sas",
    "secret",
    "token",
];
const ANONYMOUS: &[&str] = &["anon", "noauth", "nosign", "skipsignature", "unsigned"];
const ROLES: &[&str] = &[
    "assumedrole",
    "assumerole",
    "iamrole",
    "impersonat",
    "rolearn",
];
/// Classes of credential provider that look where we do, or at keys that are judged apart.
const USUAL_PROVIDERS: &[&str] = &[
    "container",
    "default",
    "environment",
    "instance",
    "simple",
    "temporary",
    "webidentity",
];

/// How one cloud's properties are named elsewhere, and the keys that do their jobs here.
#[derive(Debug)]
pub struct ForeignKeys {
    /// The words for the cloud.
    pub words: &'static [&'static str],
    /// How names start, without punctuation, that have no such word and still mean this cloud.
    pub bare: &'static [&'static str],
    /// Whether a host is one that requests go to anyway.
    pub is_default_host: fn(&str) -> bool,
    /// The key for the store's address.
    pub endpoint: Key,
    /// A secret credential. Any other credential does its job too.
    pub login: Key,
    /// The key for sending no credential.
    pub anonymous: Key,
    /// The key for acting as another identity.
    pub role: Option<Key>,
    /// The key for choosing among stored settings.
    pub profile: Option<Key>,
    /// The key for a name about encryption, which is given without punctuation.
    pub encryption: fn(&str) -> Key,
}

impl ForeignKeys {
    /// For [`Factory::key_for`](storage_core::Factory::key_for).
    pub fn key_for(&self, name: &str, value: &str) -> Option<Key> {
        let value = value.to_ascii_lowercase();
        // Python's tools nest settings, as in `client_kwargs={"endpoint_url": "..."}`.
        if name.ends_with("kwargs")
            && let Ok(Value::Object(fields)) = serde_json::from_str(&value.replace('\'', "\""))
        {
            return fields.iter().find_map(|(field, value)| {
                self.key_for(
                    &format!("{name}.{field}"),
                    value.to_string().trim_matches('"'),
                )
            });
        }
        let (words, is_for_one_store) = (self.words_of(name)?, store_in(name).is_some());
        let topic = words.concat();
        let says = |words: &[&str]| words.iter().any(|word| topic.contains(word));
        let is_off = matches!(&*value, "false" | "none" | "null" | "off" | "no" | "0");
        // The store's own name may hold any word.
        if is_off || says(DETAILS) && !is_for_one_store {
            return None;
        }
        // A name in camel case is one word, with any filler inside it.
        let is_filler = |text: &str| text.is_empty() || FILLERS.contains(&text);
        let is_endpoint = |word: &&str| {
            let around = topic.split_once(word);
            around.is_some_and(|(before, after)| is_filler(before) && is_filler(after))
                || is_for_one_store && topic.ends_with(word)
        };
        let is_sse = |word: &&str| word.starts_with("sse") || *word == "cse";
        let is_provider = topic.contains("credential") && topic.ends_with("provider");
        let is_any = |words: &[&str], text: &str| words.iter().any(|word| text.contains(word));
        if ENDPOINTS.iter().any(is_endpoint) {
            (!self.is_usual_address(&value)).then(|| self.endpoint.clone())
        } else if topic.contains("accesspoint") {
            Some(self.endpoint.clone())
        } else if says(&["crypt", "kms"]) && !says(&["endpoint"]) || words.iter().any(is_sse) {
            Some((self.encryption)(&topic))
        } else if says(ANONYMOUS) || is_any(&["anonymous", "unauthenticated"], &value) {
            Some(self.anonymous.clone())
        } else if says(ROLES) || is_provider && is_any(ROLES, &value) {
            self.role.clone()
        } else if matches!(&*topic, "profile" | "profilename" | "defaultprofile") {
            self.profile.clone().filter(|_| value != "default")
        } else if is_provider && value.split(',').all(|class| is_any(USUAL_PROVIDERS, class)) {
            None
        } else {
            // A flag, such as `fs.gs.auth.service.account.enable`, names no identity.
            let is_login = says(LOGINS) && value != "true" || topic == "accessgrants";
            let is_account =
                matches!(&*topic, "account" | "accountpath") && name.contains("service");
            (is_login || is_account).then(|| self.login.clone())
        }
    }

    /// For [`Factory::is_for_other_stores`](storage_core::Factory::is_for_other_stores). `store`
    /// is a bucket or an account.
    pub fn is_for_other_stores(name: &str, store: &str) -> bool {
        store_in(name).is_some_and(|rest| !format!("{rest}.").starts_with(&format!("{store}.")))
    }

    /// The words of `name` that say what it is about, if it is about this cloud.
    fn words_of<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let words: Vec<_> = name.split(['.', '_', '-', ' ']).collect();
        let plain = words.concat();
        let start = match words.iter().position(|word| self.words.contains(word)) {
            Some(at) if words[..at].iter().any(|w| OTHER_SERVICES.contains(w)) => return None,
            Some(at) => at,
            None if self.bare.iter().any(|bare| plain.starts_with(bare)) => 0,
            None => return None,
        };
        let is_telling = |word: &&str| !self.words.contains(word) && !FILLERS.contains(word);
        Some(words[start..].iter().copied().filter(is_telling).collect())
    }

    /// The cloud's own host, or no server's address at all, as `s3://lake` is not.
    fn is_usual_address(&self, value: &str) -> bool {
        let (scheme, rest) = value.split_once("://").unwrap_or(("https", value));
        !scheme.starts_with("http") || (self.is_default_host)(rest.trim_end_matches('/'))
    }
}

/// The end of `name`, from the one bucket or account that it is for.
fn store_in(name: &str) -> Option<&str> {
    let after = |marker| Some(name.split_once(marker)?.1);
    let before = |marker| name.split_once(marker)?.0.rsplit('.').next();
    let bucket = after(".bucket.").filter(|rest| rest.contains('.'));
    let account = || before(".dfs.core.").or_else(|| before(".blob.core."));
    bucket.or_else(|| after(".access-points.")).or_else(account)
}
