use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use storage_core::{
    Classification, Effect, Error, ErrorClass, ErrorKind, MAX_CHAIN_DEPTH, classify,
};

type Boxed = Box<dyn StdError + Send + Sync>;

#[derive(Debug, thiserror::Error)]
enum EngineError {
    #[error("scan failed")]
    Scan(#[source] Boxed),
    #[error(transparent)]
    Storage(Error),
    #[error(transparent)]
    Io(io::Error),
    #[error("shared")]
    Shared(#[source] Arc<Error>),
    #[error("no such column")]
    Planning,
}

fn wrappings(error: &Error) -> Vec<Boxed> {
    let ours = || error.clone();
    let shared: Arc<dyn StdError + Send + Sync> = Arc::new(ours());
    vec![
        Box::new(ours()),
        Box::new(Box::new(ours())),
        Box::new(Arc::new(ours())),
        Box::new(shared),
        Box::new(io::Error::from(ours())),
        Box::new(io::Error::new(
            io::ErrorKind::TimedOut,
            io::Error::other(ours()),
        )),
        Box::new(Arc::new(io::Error::other(ours()))),
        anyhow::Error::new(ours()).into(),
        anyhow::Error::new(ours())
            .context("reading the footer")
            .into(),
        Box::new(EngineError::Scan(Box::new(io::Error::other(ours())))),
        Box::new(EngineError::Storage(ours())),
        Box::new(EngineError::Io(ours().into())),
        Box::new(Arc::new(EngineError::Shared(Arc::new(ours())))),
    ]
}

#[test]
fn one_failure_has_one_answer_through_any_wrapper() {
    for &kind in ErrorKind::ALL {
        for &effect in Effect::ALL {
            // The raw cause inside must not win over our reading of it.
            let cause = io::Error::from(io::ErrorKind::NotFound);
            let error = Error::new(kind, "")
                .with_effect(effect)
                .with_status(500)
                .with_source(cause);
            for wrapped in wrappings(&error) {
                assert_eq!(
                    classify(&*wrapped),
                    Some(error.classification()),
                    "{wrapped:?}"
                );
                assert_eq!(Error::find_in(&*wrapped).unwrap().status(), Some(500));
            }
        }
    }
}

#[test]
fn a_raw_io_error_has_an_unknown_effect_and_is_never_a_conflict() {
    for (raw, kind) in [
        (io::ErrorKind::NotFound, ErrorKind::NotFound),
        (io::ErrorKind::ConnectionReset, ErrorKind::Connection),
        (io::ErrorKind::AlreadyExists, ErrorKind::Unsettled),
        (io::ErrorKind::InvalidData, ErrorKind::Unknown),
    ] {
        let raw = || io::Error::new(raw, "timed out, not found, slow down");
        let chains: [Boxed; 4] = [
            Box::new(raw()),
            Box::new(Arc::new(raw())),
            Box::new(io::Error::other(raw())),
            Box::new(EngineError::Scan(Box::new(raw()))),
        ];
        for chain in chains {
            let found = classify(&*chain).unwrap();
            assert_eq!((found.kind(), found.effect()), (kind, Effect::Unknown));
            assert_ne!(found.class(), ErrorClass::Precondition);
        }
    }
}

#[test]
fn an_engines_own_error_is_not_classified() {
    assert_eq!(classify(&EngineError::Planning), None);
    assert_eq!(
        classify(&EngineError::Scan("object not found".into())),
        None
    );
    assert_eq!(classify(anyhow::anyhow!("503 SlowDown").as_ref()), None);
}

fn nested(depth: usize) -> Boxed {
    let ours: Boxed = Box::new(Error::new(ErrorKind::RateLimited, ""));
    (0..depth).fold(ours, |inner, _| Box::new(EngineError::Scan(inner)))
}

#[test]
fn the_walk_is_bounded() {
    #[derive(Debug)]
    struct Cycle;
    impl fmt::Display for Cycle {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("cycle")
        }
    }
    impl StdError for Cycle {
        fn source(&self) -> Option<&(dyn StdError + 'static)> {
            Some(self)
        }
    }
    let unknown = Some(Classification::new(ErrorKind::Unknown, Effect::Unknown));
    assert_eq!(
        classify(&*nested(MAX_CHAIN_DEPTH)).unwrap().kind(),
        ErrorKind::RateLimited
    );
    assert_eq!(classify(&*nested(MAX_CHAIN_DEPTH + 1)), unknown);
    assert_eq!(classify(&Cycle), unknown);
}

#[cfg(unix)]
#[test]
fn a_lack_of_file_descriptors_is_transient() {
    for raw in [23, 24].map(io::Error::from_raw_os_error) {
        assert!(raw.to_string().contains("open files"), "{raw}");
        assert_eq!(classify(&raw).unwrap().kind(), ErrorKind::RateLimited);
        assert_eq!(Error::from(raw).kind(), ErrorKind::RateLimited);
    }
}
