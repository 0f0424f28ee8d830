//! Whether the figures meet a goal. We are always held to the best of the rivals named.

use crate::clients::{Contender, Library};
use crate::measure::Sample;
use crate::results::{Outcome, bytes_moved, bytes_sent, p99, requests, seconds};

#[derive(Debug, Clone, Copy)]
pub enum Goal {
    /// At least this many times as fast.
    Speed(f64, Rivals),
    /// At most this many times the defaults' requests.
    Requests(f64),
    /// At most this many times the bytes fetched.
    Bytes(f64, Rivals),
    /// At most this share of the defaults' p99.
    P99(f64),
    /// This many calls take this many requests.
    OneRequestEach(u64),
    /// At most this many times our own time without the stragglers.
    OfCalm(f64),
    /// At most this many times an object's size crosses the link.
    Traffic(f64, u64),
}

#[derive(Debug, Clone, Copy)]
pub enum Rivals {
    /// `object_store` and `opendal`, as they come.
    Defaults,
    /// Every rival, tuned or not.
    All,
    /// One rival, as it comes.
    Only(Library),
}

impl Rivals {
    fn include(self, contender: Contender) -> bool {
        match self {
            Self::Defaults => [Library::ObjectStore, Library::Opendal]
                .map(Contender::from)
                .contains(&contender),
            Self::All => contender.library != Library::Ours,
            Self::Only(library) => contender == library.into(),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Defaults => "the better default".to_owned(),
            Self::All => "the best tuned".to_owned(),
            Self::Only(library) => format!("`{}`", Contender::from(library)),
        }
    }
}

impl Goal {
    pub fn in_words(self) -> String {
        match self {
            Self::Speed(times, rivals) => format!("speed ≥ {times}× {}", rivals.name()),
            Self::Requests(times) => format!("requests ≤ {times}× the better default"),
            Self::Bytes(times, rivals) => format!("bytes ≤ {times}× {}", rivals.name()),
            Self::P99(times) => format!("p99 ≤ {times}× the better default"),
            Self::OneRequestEach(_) => "requests = 1× the calls".to_owned(),
            Self::OfCalm(times) => format!("time ≤ {times}× the calm time"),
            Self::Traffic(times, _) => format!("bytes ≤ {times}× the object"),
        }
    }

    /// The ratio that was measured, and whether it is good enough.
    pub fn judge(self, outcome: &Outcome) -> Option<(f64, bool)> {
        let ours = outcome.ours()?;
        let ratio = |figure: fn(&Sample) -> Option<f64>, rivals: Rivals| {
            let rivals = outcome
                .entries
                .iter()
                .filter(|entry| rivals.include(entry.contender));
            let best = rivals
                .filter_map(|entry| entry.median(figure))
                .min_by(f64::total_cmp)?;
            Some(ours.median(figure)? / best)
        };
        let at_most = |limit: f64, ratio: f64| (ratio, ratio <= limit);
        Some(match self {
            Self::Speed(times, rivals) => {
                let speed = ratio(seconds, rivals)?.recip();
                (speed, speed >= times)
            }
            Self::Requests(times) => at_most(times, ratio(requests, Rivals::Defaults)?),
            Self::Bytes(times, rivals) => at_most(times, ratio(bytes_sent, rivals)?),
            Self::P99(times) => at_most(times, ratio(p99, Rivals::Defaults)?),
            Self::OneRequestEach(calls) => at_most(1.0, ours.median(requests)? / calls as f64),
            Self::OfCalm(times) => {
                let calm = outcome.calm.as_ref()?.median(seconds)?;
                at_most(times, ours.median(seconds)? / calm)
            }
            Self::Traffic(times, size) => at_most(times, ours.median(bytes_moved)? / size as f64),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::Tuning;
    use crate::results::Entry;

    #[test]
    fn a_goal_is_judged_on_medians_against_the_best_rival_named() {
        let entry = |library, tuning, times: &[f64]| Entry {
            contender: Contender { library, tuning },
            samples: times
                .iter()
                .map(|&seconds| Sample {
                    seconds,
                    ..Sample::default()
                })
                .collect(),
        };
        let outcome = Outcome {
            machine: String::new(),
            sweep: Default::default(),
            calm: None,
            entries: vec![
                entry(Library::Ours, None, &[9.0, 1.0, 2.0]),
                entry(Library::ObjectStore, None, &[40.0]),
                entry(Library::Opendal, None, &[28.0, 32.0]),
                entry(
                    Library::Opendal,
                    Some(Tuning {
                        at_once: 8,
                        bytes: 1,
                    }),
                    &[1.0],
                ),
            ],
        };
        assert_eq!(
            Goal::Speed(15.0, Rivals::Defaults).judge(&outcome),
            Some((15.0, true))
        );
        assert_eq!(
            Goal::Speed(0.9, Rivals::All).judge(&outcome),
            Some((0.5, false))
        );
        assert_eq!(Goal::Requests(2.0).judge(&outcome), None);
    }
}
