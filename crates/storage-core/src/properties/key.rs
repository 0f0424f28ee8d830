//! The declaration of one property.

use std::borrow::Cow;

/// A property that some code reads: its spellings, its type, and how to treat its value.
///
/// ```
/// use storage_core::Key;
///
/// const PASSWORD: Key = Key::text("mydb.password").secret().credential();
/// const BUSY_TIMEOUT: Key = Key::duration("mydb.busy-timeout");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    name: Cow<'static, str>,
    aliases: &'static [&'static str],
    pub(crate) value: ValueType,
    is_secret: bool,
    is_credential: bool,
    is_for_one_host: bool,
    role: Option<Role>,
    pub(super) is_family: bool,
}

/// The part that a property plays in choosing a backend's [`AuthMethod`](crate::AuthMethod). The
/// handle reads it to decide what a scope inherits, and what a serialized handle needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A flag that has requests go without credentials.
    Anonymous,
    /// The catalog's endpoint that vends fresh credentials. A vended scope inherits it, and the
    /// catalog's address and token are serialized with it.
    Renewal,
    /// A flag that turns renewal off.
    RenewalSwitch,
    /// Has the catalog sign each request. Of several that are set, the first declared decides: a
    /// flag by its value, and any other by being set.
    RemoteSigning,
    /// Builds on a credential, as acting as another account does, and is replaced along with it.
    Delegation,
}

impl Role {
    /// Those of `keys` that play it.
    pub fn among(self, keys: &[Key]) -> impl Iterator<Item = &Key> {
        keys.iter().filter(move |key| key.role == Some(self))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ValueType {
    Text,
    Flag,
    Number,
    Size,
    Duration,
    Url,
}

impl Key {
    const fn of(name: Cow<'static, str>, value: ValueType) -> Self {
        Self {
            name,
            aliases: &[],
            value,
            is_secret: false,
            is_credential: false,
            is_for_one_host: false,
            role: None,
            is_family: false,
        }
    }

    /// A property of any text. Names are in lower case.
    pub const fn text(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Text)
    }

    /// A property of any text, whose name is known only at run time.
    pub fn named(name: &str) -> Self {
        Self::of(Cow::Owned(name.to_ascii_lowercase()), ValueType::Text)
    }

    /// A property for [`Properties::flag`](super::Properties::flag).
    pub const fn flag(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Flag)
    }

    /// A property for [`Properties::number`](super::Properties::number).
    pub const fn number(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Number)
    }

    /// A property for [`Properties::size`](super::Properties::size).
    pub const fn size(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Size)
    }

    /// A property for [`Properties::duration`](super::Properties::duration).
    pub const fn duration(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Duration)
    }

    /// A property for [`Properties::url`](super::Properties::url).
    pub const fn url(name: &'static str) -> Self {
        Self::of(Cow::Borrowed(name), ValueType::Url)
    }

    /// Gives it other spellings. Setting two of them to different values is an error.
    #[must_use]
    pub const fn or(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    /// Its value is never shown, and a handle's `without_secrets` removes it.
    #[must_use]
    pub const fn secret(mut self) -> Self {
        self.is_secret = true;
        self
    }

    /// It is part of an identity. A scope that sets one such property inherits none of the
    /// others, so that halves of two credentials never mix.
    #[must_use]
    pub const fn credential(mut self) -> Self {
        self.is_credential = true;
        self
    }

    /// Its value is sent to the host that a location names. The handle therefore takes it only
    /// from a scope that names that host, and is `InvalidConfig` otherwise.
    #[must_use]
    pub const fn for_one_host(mut self) -> Self {
        self.is_for_one_host = true;
        self
    }

    /// Gives it a part in authorizing requests.
    #[must_use]
    pub const fn role(mut self, role: Role) -> Self {
        self.role = Some(role);
        self
    }

    /// It also stands for every `NAME.MEMBER`.
    #[must_use]
    pub const fn family(mut self) -> Self {
        self.is_family = true;
        self
    }

    /// The main spelling.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every spelling, the main one first.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.aliases.iter().copied())
    }

    /// Whether it was declared [`secret`](Self::secret).
    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// Whether it was declared a [`credential`](Self::credential).
    pub fn is_credential(&self) -> bool {
        self.is_credential
    }

    /// Whether it was declared [`for_one_host`](Self::for_one_host).
    pub fn is_for_one_host(&self) -> bool {
        self.is_for_one_host
    }

    /// Whether it has the backend call a catalog, to renew or to sign.
    pub fn calls_catalog(&self) -> bool {
        matches!(self.role, Some(Role::Renewal | Role::RemoteSigning))
    }

    /// Whether `name`, in lower case, is one of its spellings or a member of its family.
    pub fn matches(&self, name: &str) -> bool {
        self.spellings().any(|spelling| spelling == name) || self.member_of(name).is_some()
    }

    pub(super) fn member_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        self.spellings()
            .filter(|_| self.is_family)
            .find_map(|spelling| name.strip_prefix(spelling)?.strip_prefix('.'))
    }
}

/// Declares a constant for each [`Key`], and a list of them all that cannot miss one.
///
/// ```
/// use storage_core::{Key, Role, declare_keys};
///
/// declare_keys! {
///     /// The properties of MyDB.
///     pub ALL:
///     /// An access token.
///     TOKEN = Key::text("mydb.token").secret().credential();
///     /// Where a catalog renews it.
///     REFRESH = Key::text("mydb.refresh-endpoint").credential().role(Role::Renewal);
/// }
/// assert_eq!(ALL, [TOKEN, REFRESH]);
/// ```
#[macro_export]
macro_rules! declare_keys {
    ($(#[$list_doc:meta])* $vis:vis $list:ident: $($(#[$doc:meta])* $name:ident = $key:expr;)*) => {
        $($(#[$doc])* $vis const $name: $crate::Key = $key;)*

        $(#[$list_doc])*
        $vis const $list: &[$crate::Key] = &[$($name),*];
    };
}
