//! Routes every call of a backend and of its uploads through [`Faults`].

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use storage_io::{
    Backend, Capabilities, Capability, Condition, CopyRequest, Layer, ListPage, ListRequest,
    Location, Metadata, Part, PartReceipt, Payload, PresignMethod, Presigned, ReadReply,
    ReadRequest, Result, Upload, Version, WriteRequest, async_trait,
};

use super::{Call, Fault, Faults};

type Next = Arc<dyn Backend>;

/// Makes `$attempt` a `$call` at `$at` that may suffer a fault, on its own copies of `$owned`.
macro_rules! attempt {
    ($faults:expr, $call:ident, $at:expr, [$($owned:ident),*], $attempt:expr) => {{
        let blow = $faults.decide(Call::$call, slice::from_ref($at));
        $(let $owned = $owned.to_owned();)*
        $faults.suffer(blow, async move { $attempt.await }).await
    }};
}

#[async_trait]
impl Layer for Faults {
    fn is_transparent(&self) -> bool {
        true
    }

    /// A delay is a stall that the backend cannot see, so the handle must time each call.
    fn capabilities(&self, next: &Next) -> Capabilities {
        next.capabilities().without(Capability::OwnTimeouts)
    }

    async fn read(&self, next: &Next, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let blow = self.decide(Call::Read, slice::from_ref(at));
        let (next, at, request) = (next.clone(), at.clone(), request.clone());
        let attempt = async move { next.read(&at, &request).await };
        match blow {
            Some(blow) if blow.fault == Fault::Cut => Ok(blow.cut_body(attempt.await?)),
            blow => self.suffer(blow, attempt).await,
        }
    }

    async fn stat(&self, next: &Next, at: &Location) -> Result<Metadata> {
        attempt!(self, Stat, at, [next, at], next.stat(&at))
    }

    async fn write(
        &self,
        next: &Next,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        attempt!(
            self,
            Write,
            at,
            [next, at, request],
            next.write(&at, data, &request)
        )
    }

    async fn list(&self, next: &Next, at: &Location, request: &ListRequest) -> Result<ListPage> {
        attempt!(
            self,
            List,
            at,
            [next, at, request],
            next.list(&at, &request)
        )
    }

    async fn delete(&self, next: &Next, at: &Location, if_version: Option<&Version>) -> Result<()> {
        let version = if_version.cloned();
        attempt!(
            self,
            Delete,
            at,
            [next, at],
            next.delete(&at, version.as_ref())
        )
    }

    async fn start_upload(
        &self,
        next: &Next,
        at: &Location,
        request: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        attempt!(
            self,
            StartUpload,
            at,
            [next, at, request],
            next.start_upload(&at, &request)
        )
    }

    async fn write_part(
        &self,
        next: &Arc<dyn Upload>,
        at: &Location,
        part: &Part,
    ) -> Result<PartReceipt> {
        attempt!(self, WritePart, at, [next, part], next.write_part(&part))
    }

    async fn complete_upload(
        &self,
        next: &Arc<dyn Upload>,
        at: &Location,
        receipts: &[PartReceipt],
    ) -> Result<Option<Version>> {
        attempt!(
            self,
            CompleteUpload,
            at,
            [next, receipts],
            next.complete(&receipts)
        )
    }

    async fn abort_upload(&self, next: &Arc<dyn Upload>, at: &Location) -> Result<()> {
        attempt!(self, AbortUpload, at, [next], next.abort())
    }

    async fn delete_many(&self, next: &Next, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let blow = self.decide(Call::Delete, locations);
        let (next, locations) = (next.clone(), locations.to_vec());
        let attempt = async move { next.delete_many(&locations).await };
        self.suffer(blow, attempt).await
    }

    async fn copy(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        attempt!(
            self,
            Copy,
            to,
            [next, from, to, request],
            next.copy(&from, &to, &request)
        )
    }

    async fn rename(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        condition: &Condition,
    ) -> Result<()> {
        attempt!(
            self,
            Rename,
            to,
            [next, from, to, condition],
            next.rename(&from, &to, &condition)
        )
    }

    async fn presign(
        &self,
        next: &Next,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        attempt!(
            self,
            Presign,
            at,
            [next, at],
            next.presign(&at, method, valid_for)
        )
    }
}
