//! The services that have a feature here, since they are tested against real servers.

use storage_core::{Error, ErrorKind, Key, Properties, Result};

use crate::factory::Options;

/// A user name, a password and a token, in that order.
type Login = [Key; 3];

const WEBDAV_LOGIN: &Login = &[
    Key::text("webdav.username")
        .or(&["webdav.user"])
        .credential(),
    secret("webdav.password"),
    secret("webdav.token"),
];
const HTTP_LOGIN: &Login = &[
    Key::text("http.username").or(&["http.user"]).credential(),
    secret("http.password"),
    secret("http.token"),
];
const SFTP_USER: Key = Key::text("sftp.username").or(&["sftp.user"]).credential();
const SFTP_KEY_FILE: Key = Key::text("sftp.key-file").credential();
const SFTP_KNOWN_HOSTS: Key = Key::text("sftp.known-hosts");
const SFTP_KEYS: &[Key] = &[SFTP_USER, SFTP_KEY_FILE, SFTP_KNOWN_HOSTS];

const fn secret(name: &'static str) -> Key {
    Key::text(name).secret().credential().for_one_host()
}

/// A service, with the scheme of its endpoint where it has two.
#[derive(Debug, Clone, Copy)]
#[allow(dead_code, reason = "each is made only with its feature")]
pub(crate) enum Shipped {
    Webdav(&'static str),
    Http(&'static str),
    Sftp,
}

impl Shipped {
    pub(crate) fn service(self) -> &'static str {
        match self {
            Self::Webdav(_) => "webdav",
            Self::Http(_) => "http",
            Self::Sftp => "sftp",
        }
    }

    pub(crate) fn default_port(self) -> u16 {
        match self {
            Self::Webdav("https") | Self::Http("https") => 443,
            Self::Webdav(_) | Self::Http(_) => 80,
            Self::Sftp => 22,
        }
    }

    pub(crate) fn keys(self) -> &'static [Key] {
        match self {
            Self::Webdav(_) => WEBDAV_LOGIN,
            Self::Http(_) => HTTP_LOGIN,
            Self::Sftp => SFTP_KEYS,
        }
    }

    /// Adds the options that follow from the URL and from our own properties. They come last,
    /// and so win.
    pub(crate) fn configure(
        self,
        authority: &str,
        properties: &Properties,
        options: &mut Options,
    ) -> Result<()> {
        let (user, host) = match authority.split_once('@') {
            Some((user, host)) => (Some(user), host),
            None => (None, authority),
        };
        if host.is_empty() {
            return Err(Error::new(ErrorKind::InvalidLocation, "it names no host"));
        }
        let mut set = |name: &str, value: Option<&str>| {
            options.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        };
        let (protocol, [username, password, token]) = match self {
            Self::Webdav(protocol) => (protocol, WEBDAV_LOGIN),
            Self::Http(protocol) => (protocol, HTTP_LOGIN),
            Self::Sftp => {
                set("endpoint", Some(&format!("ssh://{host}")));
                set("root", Some("/"));
                set("user", user.or(properties.text(&SFTP_USER)?));
                set("key", properties.text(&SFTP_KEY_FILE)?);
                set("known_hosts_strategy", known_hosts(properties)?);
                return Ok(());
            }
        };
        let user = user.or(properties.text(username)?);
        if user.is_none() && properties.contains(password) {
            let why = format!("`{}` needs `{}`", password.name(), username.name());
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        set("endpoint", Some(&format!("{protocol}://{host}")));
        set("username", user);
        set("password", properties.text(password)?);
        set("token", properties.text(token)?);
        Ok(())
    }
}

fn known_hosts(properties: &Properties) -> Result<Option<&str>> {
    let value = properties.text(&SFTP_KNOWN_HOSTS)?;
    let is_known = |value: &str| {
        let mut known = ["strict", "add", "accept"].into_iter();
        known.any(|name| name.eq_ignore_ascii_case(value))
    };
    if value.is_none_or(is_known) {
        return Ok(value);
    }
    let why = "`sftp.known-hosts` must be `strict`, `add` or `accept`";
    Err(Error::new(ErrorKind::InvalidConfig, why))
}

/// Each scheme is a factory of its own, since the schemes of one factory name the same objects.
macro_rules! ship {
    ($($(#[$doc:meta])* $scheme:ident with $feature:literal = $shipped:expr;)*) => {$(
        #[cfg(feature = $feature)]
        impl crate::OpendalFactory {
            $(#[$doc])*
            pub fn $scheme() -> Self {
                Self::new(stringify!($scheme), crate::factory::Source::Shipped($shipped))
            }
        }

        #[cfg(feature = $feature)]
        storage_core::register_factory!(crate::OpendalFactory::$scheme());
    )*};
}

ship! {
    /// `webdav://HOST/PATH`: WebDAV over plain HTTP.
    webdav with "webdav" = Shipped::Webdav("http");
    /// `webdavs://HOST/PATH`: WebDAV over TLS.
    webdavs with "webdav" = Shipped::Webdav("https");
    /// `http://HOST/PATH`, read-only.
    http with "http" = Shipped::Http("http");
    /// `https://HOST/PATH`, read-only.
    https with "http" = Shipped::Http("https");
    /// `sftp://[USER@]HOST/PATH`, through the system's `ssh` command.
    sftp with "sftp" = Shipped::Sftp;
}
