//! Merging small manifests, as the table's `commit.manifest*` properties say.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use iceberg::Result;
use iceberg::spec::ManifestFile;

use super::manifests::{ManifestId, holds_data, id_of};
use super::settings;
use super::staging::{Staging, Status};

/// Merges for one snapshot, and remembers the results by their inputs across attempts.
#[derive(Default)]
pub(super) struct Merger(HashMap<Vec<ManifestId>, Vec<ManifestFile>>);

impl Merger {
    /// `manifests` are those of earlier snapshots.
    pub(super) async fn merge(
        &mut self,
        snapshot_id: i64,
        manifests: Vec<ManifestFile>,
        staging: &Staging,
    ) -> Result<Vec<ManifestFile>> {
        let table = staging.table.metadata();
        let min_count = settings::number(table, "commit.manifest.min-count-to-merge", 100)?;
        let target = settings::manifest_size(table)?;
        if !settings::flag(table, "commit.manifest-merge.enabled", true)? {
            return Ok(manifests);
        }
        let is_small = |manifest: &ManifestFile| size(manifest) < target / 2;
        let (small, full): (Vec<_>, Vec<_>) = manifests.into_iter().partition(is_small);
        let mut sorts = BTreeMap::<_, Vec<_>>::new();
        for manifest in small {
            let sort = (!holds_data(&manifest), manifest.partition_spec_id);
            sorts.entry(sort).or_default().push(manifest);
        }
        let mut result = Vec::new();
        for mut newest in sorts.into_values() {
            newest.sort_by_key(|manifest| Reverse(manifest.sequence_number));
            let older = newest.split_off(count_to_merge(&newest, min_count as usize));
            let mut filled = 0;
            let bins = newest.split_inclusive(|manifest| {
                filled = if filled >= target { 0 } else { filled } + size(manifest);
                filled >= target
            });
            for bin in bins.collect::<Vec<_>>() {
                result.extend(self.merge_bin(snapshot_id, bin, staging).await?);
            }
            result.extend(older);
        }
        result.extend(full);
        Ok(result)
    }

    async fn merge_bin(
        &mut self,
        snapshot_id: i64,
        bin: &[ManifestFile],
        staging: &Staging,
    ) -> Result<Vec<ManifestFile>> {
        let inputs: Vec<_> = bin.iter().map(id_of).collect();
        if let Some(known) = self.0.get(&inputs) {
            return Ok(known.clone());
        }
        if bin.len() == 1 {
            return Ok(bin.to_vec());
        }
        let (mut entries, mut manifests) = (Vec::new(), staging.read_all(bin.to_vec()).await?);
        while let Some((_, files)) = manifests.try_next().await? {
            let live = files.into_iter().filter(|file| file.entry.is_alive());
            entries.extend(live.map(|file| (file, Status::Kept)));
        }
        let merged = staging.write_manifests(snapshot_id, entries).await?;
        Ok(self.0.entry(inputs).or_insert(merged).clone())
    }
}

fn size(manifest: &ManifestFile) -> u64 {
    manifest.manifest_length.try_into().unwrap_or(0)
}

/// How many of the newest manifests to merge, once `min_count` have gathered with the new one.
///
/// An older one joins only if it is not much larger than the rest together. So an entry is
/// rewritten a few times in its life, and a merge costs no more in a large table than in a small.
fn count_to_merge(newest_first: &[ManifestFile], min_count: usize) -> usize {
    if newest_first.len() + 1 < min_count {
        return 0;
    }
    let at_least = (newest_first.len() + 1).saturating_sub(min_count / 2);
    let mut files = 0;
    let joins = |(position, manifest): &(usize, &ManifestFile)| {
        let counts = [manifest.added_files_count, manifest.existing_files_count];
        let own: u64 = counts.into_iter().flatten().map(u64::from).sum();
        files += own;
        *position < at_least || own <= 2 * (files - own)
    };
    newest_first.iter().enumerate().take_while(joins).count()
}
