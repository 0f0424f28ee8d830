//! The layer that has the cache forget each object that the handle changes.

use std::fmt;
use std::sync::Arc;

use storage_core::{
    Backend, Condition, CopyRequest, Effect, Error, Location, PartReceipt, Payload, Result, Upload,
    Version, WriteRequest, async_trait,
};

use super::StoreCache;
use crate::Layer;

type Next = Arc<dyn Backend>;

pub(super) struct Invalidate(pub(super) Arc<StoreCache>);

impl Invalidate {
    async fn around<T>(
        &self,
        changed: &[&Location],
        attempt: impl Future<Output = Result<T>>,
        may_land_later: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        let objects = changed.iter().map(|at| self.0.id_of(at)).collect();
        let change = self.0.tiers.begin_change(objects).await;
        let result = attempt.await;
        if !result.as_ref().map_or_else(is_unknown, may_land_later) {
            change.end().await;
        }
        result
    }
}

fn is_unknown(error: &Error) -> bool {
    error.effect() == Effect::Unknown
}

#[async_trait]
impl Layer for Invalidate {
    fn is_transparent(&self) -> bool {
        true
    }

    async fn write(
        &self,
        next: &Next,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let attempt = next.write(at, data, request);
        self.around(&[at], attempt, |_| false).await
    }

    async fn complete_upload(
        &self,
        next: &Arc<dyn Upload>,
        at: &Location,
        receipts: &[PartReceipt],
    ) -> Result<Option<Version>> {
        self.around(&[at], next.complete(receipts), |_| false).await
    }

    async fn copy(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        let attempt = next.copy(from, to, request);
        self.around(&[to], attempt, |_| false).await
    }

    async fn rename(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        condition: &Condition,
    ) -> Result<()> {
        let attempt = next.rename(from, to, condition);
        self.around(&[from, to], attempt, |_| false).await
    }

    async fn delete(&self, next: &Next, at: &Location, version: Option<&Version>) -> Result<()> {
        let attempt = next.delete(at, version);
        self.around(&[at], attempt, |_| false).await
    }

    async fn delete_many(&self, next: &Next, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let (all, attempt) = (Vec::from_iter(locations), next.delete_many(locations));
        let any_unknown =
            |each: &Vec<Result<()>>| each.iter().any(|one| one.as_ref().is_err_and(is_unknown));
        self.around(&all, attempt, any_unknown).await
    }
}

impl fmt::Debug for Invalidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invalidate").finish_non_exhaustive()
    }
}
