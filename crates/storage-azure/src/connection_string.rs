//! Azure's connection strings, and the bare URLs that Iceberg's Java library puts in their place.

use storage_core::{Properties, Result, Secret};
use url::Url;

use crate::account::Account;
use crate::errors::invalid_config;
use crate::keys;

/// What `UseDevelopmentStorage=true` stands for: the emulator's published address and key.
const DEVELOPMENT_STORAGE: &str = "AccountName=devstoreaccount1;\
    BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;AccountKey=\
    Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

#[derive(Debug)]
pub(crate) struct ConnectionString {
    /// The property that it came from, for messages. They never quote the value.
    pub(crate) property: String,
    pub(crate) account: Option<Account>,
    pub(crate) endpoint: Url,
    pub(crate) key: Option<Secret>,
    pub(crate) sas: Option<Secret>,
}

impl ConnectionString {
    /// The one that names no account in its property's name.
    pub(crate) fn bare(properties: &Properties) -> Result<Option<Self>> {
        let key = &keys::ADLS_CONNECTION_STRING;
        let text = properties.text(key)?;
        text.map(|text| Self::parse(key.name(), text)).transpose()
    }

    /// The one that applies to `account`.
    pub(crate) fn of(account: &Account, properties: &Properties) -> Result<Option<Self>> {
        let fits = |found: &Self| found.account.as_ref().is_none_or(|own| own.is(account));
        let Some((property, text)) = account.member(properties, &keys::ADLS_CONNECTION_STRING)
        else {
            return Ok(Self::bare(properties)?.filter(fits));
        };
        let other = || invalid_config(format!("`{property}` names another account in its value"));
        let found = Some(Self::parse(&property, text)?).filter(fits);
        found.map(Some).ok_or_else(other)
    }

    /// Whether any connection string, of any account, holds a key or a signature.
    pub(crate) fn any_has_credential(properties: &Properties) -> bool {
        let named = |(name, _): &(&str, &str)| keys::ADLS_CONNECTION_STRING.matches(name);
        let all = properties.iter().filter(named);
        all.filter_map(|(name, text)| Self::parse(name, text).ok())
            .any(|found| found.key.is_some() || found.sas.is_some())
    }

    fn parse(property: &str, text: &str) -> Result<Self> {
        let invalid = |why: &str| invalid_config(format!("`{property}` {why}"));
        let fields = fields_of(text)
            .ok_or_else(|| invalid("must be a URL, or `Name=value` pairs separated by `;`"))?;
        let emulator = fields.get("UseDevelopmentStorage");
        if emulator.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Self::parse(property, DEVELOPMENT_STORAGE);
        }
        let name = fields.get("AccountName");
        let named =
            name.map(|n| Account::parse(n).ok_or_else(|| invalid("has a bad `AccountName`")));
        let named = named.transpose()?;
        let protocol = fields.get("DefaultEndpointsProtocol").unwrap_or("https");
        let endpoint = match (
            fields.get("BlobEndpoint"),
            &named,
            fields.get("EndpointSuffix"),
        ) {
            (Some(url), ..) => url.to_owned(),
            (None, Some(account), Some(suffix)) => {
                format!("{protocol}://{}.blob.{suffix}", account.name)
            }
            (None, Some(account), None) => format!("{protocol}://{}", account.blob_host()),
            (None, None, _) => return Err(invalid("has no `AccountName` and no `BlobEndpoint`")),
        };
        let mut endpoint = Url::parse(&endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| invalid("does not give an `https://` or `http://` endpoint"))?;
        let sas = fields.get("SharedAccessSignature").or(endpoint.query());
        let sas = sas.map(Secret::from);
        endpoint.set_query(None);
        Ok(Self {
            property: property.to_owned(),
            account: named.or_else(|| Account::at_azure_host(endpoint.host_str()?)),
            endpoint,
            key: fields.get("AccountKey").map(Secret::from),
            sas,
        })
    }
}

/// As properties, whose names ignore case as a connection string's do.
fn fields_of(text: &str) -> Option<Properties> {
    if Url::parse(text).is_ok_and(|url| url.has_host()) {
        return Some(Properties::from_iter([("BlobEndpoint", text)]));
    }
    let fields = text.split(';').filter(|field| !field.trim().is_empty());
    fields.map(|field| field.split_once('=')).collect()
}
