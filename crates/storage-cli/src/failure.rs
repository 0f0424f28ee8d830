//! Why the command failed: as a sentence, a JSON line and an exit code.

use std::error::Error as _;
use std::fmt::{self, Display};

use serde::Serialize;
use storage_bundle::{
    Condition, Effect, Error, ErrorClass, ErrorKind, Location, MAX_CHAIN_DEPTH, PendingWrite,
    Printable,
};

const EXIT_USAGE: i32 = 2;
const EXIT_UNKNOWN_EFFECT: i32 = 8;
const EXIT_UNSAFE_STORE: i32 = 9;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Failure(Box<Details>);

#[derive(Debug, Clone, Serialize)]
struct Details {
    kind: &'static str,
    class: ErrorClass,
    effect: Effect,
    operation: Option<&'static str>,
    location: Option<Location>,
    status: Option<u16>,
    code: Option<String>,
    message: String,
    advice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// The arguments that settle an unknown effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    settle: Vec<String>,
    #[serde(skip)]
    exit_code: Option<i32>,
}

impl Failure {
    /// A failure of one of the command's own kinds, which changed nothing.
    pub(crate) fn new(kind: &'static str, class: ErrorClass, message: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            class,
            effect: Effect::NotApplied,
            operation: None,
            location: None,
            status: None,
            code: None,
            message: message.to_string(),
            advice: None,
            request_id: None,
            id: None,
            settle: Vec::new(),
            exit_code: None,
        }))
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new("usage", ErrorClass::Configuration, message).exiting(EXIT_USAGE)
    }

    pub(crate) fn interrupted(signal: i32) -> Self {
        Self::new("interrupted", ErrorClass::Unknown, "interrupted").exiting(128 + signal)
    }

    pub(crate) fn unsafe_store(message: impl Display) -> Self {
        Self::new("guarantee_broken", ErrorClass::Configuration, message).exiting(EXIT_UNSAFE_STORE)
    }

    fn exiting(mut self, code: i32) -> Self {
        self.0.exit_code = Some(code);
        self
    }

    pub(crate) fn during(mut self, operation: &'static str, location: &Location) -> Self {
        self.0.operation = Some(operation);
        self.0.location = Some(location.clone());
        self
    }

    pub(crate) fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn saying(mut self, message: impl Display) -> Self {
        self.0.message = message.to_string();
        self
    }

    pub(crate) fn advising(mut self, advice: impl Display) -> Self {
        self.0.advice = Some(advice.to_string());
        self
    }

    pub(crate) fn with_unknown_effect(mut self) -> Self {
        self.0.effect = Effect::Unknown;
        self
    }

    /// Says that the change `id` may have landed, and that `arguments` find out.
    pub(crate) fn unsettled(mut self, id: impl Display, arguments: Vec<String>) -> Self {
        let command: Vec<_> = arguments.iter().map(|word| shell_word(word)).collect();
        self.0.id = Some(id.to_string());
        self.0.settle = arguments;
        self.with_unknown_effect().advising(format_args!(
            "before you repeat it or clean up, run with the same settings: storage {}",
            command.join(" ")
        ))
    }

    pub(crate) fn unsettled_write(self, write: &PendingWrite) -> Self {
        let mut arguments = vec!["settle".to_owned()];
        match &write.condition {
            Condition::None => {}
            Condition::IfAbsent => arguments.push("--if-absent".to_owned()),
            Condition::IfVersion(version) => arguments.push(format!("--if-version={version}")),
        }
        arguments.extend([write.location.to_string(), write.id.to_string()]);
        self.unsettled(write.id, arguments)
    }

    /// Takes out the `values` that a complaint about a setting quotes, whole or cut short.
    pub(crate) fn hiding(mut self, values: &[String]) -> Self {
        if self.0.kind != ErrorKind::InvalidConfig.as_str() {
            return self;
        }
        let message = &mut self.0.message;
        for value in values {
            let quoted = format!("`{}`", Printable(value));
            *message = message.replace(&quoted, "`…`");
            if let Some(cut) = message.find("…`")
                && let Some((start, _)) = message[..cut]
                    .match_indices('`')
                    .find(|&(start, _)| quoted.starts_with(&message[start..cut]))
            {
                message.replace_range(start + 1..cut, "");
            }
        }
        self
    }

    pub(crate) fn effect(&self) -> Effect {
        self.0.effect
    }

    pub(crate) fn exit_code(&self) -> i32 {
        match (self.0.exit_code, self.0.effect, self.0.class) {
            (Some(code), ..) => code,
            (_, Effect::Unknown, _) => EXIT_UNKNOWN_EFFECT,
            (.., ErrorClass::Unknown) => 1,
            (.., ErrorClass::NotFound) => 3,
            (.., ErrorClass::Precondition) => 4,
            (.., ErrorClass::Transient) => 5,
            (.., ErrorClass::Configuration) => 6,
            (.., ErrorClass::Permanent) => 7,
        }
    }
}

#[cfg(feature = "iceberg")]
impl Failure {
    /// Says that it may have taken effect, and that no `settle` would tell.
    pub(crate) fn in_doubt(mut self, advice: &str) -> Self {
        (self.0.id, self.0.settle) = (None, Vec::new());
        self.with_unknown_effect().advising(advice)
    }

    pub(crate) fn not_applied(mut self) -> Self {
        if self.0.effect == Effect::Unknown {
            (self.0.id, self.0.settle, self.0.advice) = (None, Vec::new(), None);
        }
        self.0.effect = Effect::NotApplied;
        self
    }

    pub(crate) fn unless_located(self, operation: &'static str, location: &Location) -> Self {
        match self.0.location {
            Some(_) => self,
            None => self.during(operation, location),
        }
    }

    pub(crate) fn is_interruption(&self) -> bool {
        self.0.kind == "interrupted"
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut message = error.to_string();
        // The first link of the chain is the advice.
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        if let Some(root) = causes.take(MAX_CHAIN_DEPTH).skip(1).last() {
            let root = root.to_string();
            if !message.contains(&root) {
                message = format!("{message}: {root}");
            }
        }
        let advice = match (error.kind(), error.effect(), error.location()) {
            // The library's message is about linking crates.
            (ErrorKind::UnknownScheme, _, Some(at)) => {
                message = format!("{at}: unknown scheme `{}`", at.scheme());
                &crate::hints::unknown_scheme(at.scheme())
            }
            (ErrorKind::CredentialsMissing, Effect::NotApplied, _) => {
                "give credentials with --config, --set or the provider's environment variables"
            }
            _ => error.advice(),
        };
        let mut failure = Self::new(error.kind().as_str(), error.class(), message).advising(advice);
        let details = &mut *failure.0;
        details.effect = error.effect();
        details.operation = error.operation().map(|operation| operation.as_str());
        details.location = error.location().cloned();
        details.status = error.status();
        details.code = error.code().map(str::to_owned);
        details.request_id = error.request_id().map(str::to_owned);
        match error.pending_write() {
            Some(write) => failure.unsettled_write(write),
            None => failure,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Error::from(error).not_applied().into()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.exit_code {
            // It has lines of its own, and what it quotes is escaped already.
            Some(EXIT_USAGE) => f.write_str(&self.0.message)?,
            _ => Printable(&self.0.message).fmt(f)?,
        }
        match &self.0.advice {
            Some(advice) => write!(f, "\n  hint: {}", Printable(advice)),
            None => Ok(()),
        }
    }
}

/// Quotes `word` so that a key pasted into a POSIX shell stays one word, and runs nothing.
pub(crate) fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@".contains(c);
    match word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// The failures of a command that goes on after one. Each is printed as it happens.
#[derive(Default)]
pub(crate) struct Tally {
    count: u64,
    gravest: Option<Failure>,
}

impl Tally {
    pub(crate) fn add(&mut self, failure: Failure, output: &crate::output::Output) {
        output.failure(&failure);
        self.count += 1;
        let is_graver = |kept: &Failure| failure.effect() > kept.effect();
        if self.gravest.as_ref().is_none_or(is_graver) {
            self.gravest = Some(failure);
        }
    }

    /// The first failure that may have taken effect, or else the first, stands for all.
    pub(crate) fn into_result(self) -> Result<(), Failure> {
        match self.gravest {
            Some(failure) => Err(failure.context(format_args!("{} failed, such as", self.count))),
            None => Ok(()),
        }
    }
}
