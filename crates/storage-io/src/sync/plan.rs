//! What a sync has to do, from its two listings and its record.

use serde::{Deserialize, Serialize};
use storage_core::Result;

use super::record::Record;
use super::sorter::{Row, Sorted, Sorter, order};
use super::state::{Fingerprint, State};
use super::{Filter, Size};

/// An object that is not known to be in the destination.
#[derive(Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) source: State,
    /// What is there, if it has the same size.
    pub(super) twin: Option<State>,
    /// Whether some of [`Plan::in_the_way`] must go first.
    pub(super) is_blocked: bool,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) candidates: Sorter<Candidate>,
    /// Files where the source has only a folder, and folders where it has only a file.
    pub(super) in_the_way: Sorter<State>,
    /// The rest of what only the destination has.
    pub(super) extra: Sorter<State>,
    pub(super) found: Size,
    pub(super) unchanged: Size,
}

pub(super) struct Planner<'a> {
    pub(super) source: Sorted<State>,
    pub(super) destination: Sorted<State>,
    pub(super) known: Sorted<Fingerprint>,
    pub(super) record: &'a mut Record,
    pub(super) filter: &'a Filter,
    pub(super) is_source_whole: bool,
    /// Whether an empty object in the destination may just mark the folder of its name.
    pub(super) has_markers: bool,
}

/// A name that is a file on one side, and a folder on the other.
struct Clash {
    folder: String,
    blocks: bool,
}

impl Planner<'_> {
    pub(super) fn plan(mut self) -> Result<Plan> {
        let (mut plan, mut clash) = (Plan::default(), None::<Clash>);
        while let Some(name) = self.next_name() {
            let source = self.source.take_named(&name)?;
            let destination = self.destination.take_named(&name)?;
            let known = self.known.take_named(&name)?;
            if !self.filter.admits(&name) || source.is_none() && destination.is_none() {
                known
                    .into_iter()
                    .for_each(|known| self.keep_unlooked_at(&name, known));
                continue;
            }
            clash.take_if(|clash| !name.starts_with(&clash.folder));
            clash = clash.or_else(|| self.clash(&name, source.as_ref(), destination.as_ref()));
            let Some(source) = source else {
                known
                    .into_iter()
                    .for_each(|known| self.keep_unlooked_at(&name, known));
                let rows = if clash.is_some() {
                    &mut plan.in_the_way
                } else {
                    &mut plan.extra
                };
                destination.map_or(Ok(()), |value| rows.push(Row { name, value }))?;
                continue;
            };
            plan.found.add(source.size);
            let twin = destination.filter(|twin| twin.size == source.size);
            match twin.as_ref().map(|twin| (twin, source.fingerprint(twin))) {
                Some((twin, both)) if Some(both) == known || source.has_same_bytes_as(twin) => {
                    plan.unchanged.add(source.size);
                    self.record.add(name, both);
                }
                _ => {
                    let is_blocked = clash.as_ref().is_some_and(|clash| clash.blocks);
                    let value = Candidate {
                        source,
                        twin,
                        is_blocked,
                    };
                    plan.candidates.push(Row { name, value })?;
                }
            }
        }
        Ok(plan)
    }

    fn next_name(&self) -> Option<String> {
        let names = [
            self.source.peek(),
            self.destination.peek(),
            self.known.peek(),
        ];
        names
            .into_iter()
            .flatten()
            .min_by(|a, b| order(a, b))
            .map(str::to_owned)
    }

    /// Keeps a row of the record that this run can say nothing about.
    fn keep_unlooked_at(&mut self, name: &str, known: Fingerprint) {
        if !self.is_source_whole || !self.filter.admits(name) {
            self.record.add(name.to_owned(), known);
        }
    }

    /// What is in the folder `name` sorts right after it.
    fn clash(
        &self,
        name: &str,
        source: Option<&State>,
        destination: Option<&State>,
    ) -> Option<Clash> {
        let has_folder = |side: &Sorted<State>| {
            let rest = side.peek().and_then(|next| next.strip_prefix(name));
            rest.is_some_and(|rest| rest.starts_with('/'))
        };
        let blocks = match (
            source,
            destination,
            has_folder(&self.source),
            has_folder(&self.destination),
        ) {
            (Some(_), None, false, true) => true,
            (None, Some(file), true, false) => file.size > 0 || !self.has_markers,
            _ => return None,
        };
        let folder = format!("{name}/");
        Some(Clash { folder, blocks })
    }
}
