//! Which proxy a request goes through.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

/// The proxies of a client, and the hosts that go direct.
#[derive(Default)]
pub(super) struct Proxies {
    http: String,
    https: String,
    no_proxy: String,
}

impl Proxies {
    /// What is not given comes from the usual variables. `NO_PROXY` is only for their proxies.
    pub(super) fn new(proxy: Option<&Url>, no_proxy: Option<&str>) -> Self {
        let for_scheme = |name| match proxy {
            Some(proxy) => Some(proxy.to_string()),
            // A CGI server sets `HTTP_PROXY` from its client's `Proxy` header.
            None if std::env::var_os("REQUEST_METHOD").is_some() => None,
            None => variable(name).or_else(|| variable("all_proxy")),
        };
        let ambient = || variable("no_proxy").filter(|_| proxy.is_none());
        let no_proxy = no_proxy.map(str::to_owned).or_else(ambient);
        Self {
            http: for_scheme("http_proxy").unwrap_or_default(),
            https: for_scheme("https_proxy").unwrap_or_default(),
            no_proxy: no_proxy.unwrap_or_default(),
        }
    }

    pub(super) fn for_origin(&self, origin: &Uri) -> Option<Intercept> {
        let default_port = if is_https(origin) { 443 } else { 80 };
        let port = format!(":{}", origin.port_u16().unwrap_or(default_port));
        // The matcher knows no ports, and its `*` leaves out addresses.
        let entries = self.no_proxy.split([',', ' ']);
        let hosts = entries.map(|entry| match entry.strip_suffix(&port).unwrap_or(entry) {
            "*" => "*,0.0.0.0/0,::/0",
            host => host.trim_start_matches(['*', '[']).trim_end_matches(']'),
        });
        let hosts: Vec<_> = hosts.filter(|host| !host.is_empty()).collect();
        let matcher = Matcher::builder().http(&self.http).https(&self.https);
        matcher.no(hosts.join(",")).build().intercept(origin)
    }
}

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn variable(name: &str) -> Option<String> {
    [name.to_ascii_uppercase(), name.to_owned()]
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .map(|value| value.trim().to_owned())
        .find(|value| !value.is_empty())
}
