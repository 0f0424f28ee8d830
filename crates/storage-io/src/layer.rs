//! Wrapping a backend and its uploads without forwarding every method by hand.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use storage_core::{
    Backend, Capabilities, Condition, CopyRequest, ListPage, ListRequest, Location, Metadata,
    Origin, Part, PartReceipt, Payload, PresignMethod, Presigned, ReadReply, ReadRequest, Result,
    Secret, Upload, Version, WriteRequest, async_trait,
};

/// Defines [`Layer`] and its adapter from one list of [`Backend`]'s methods, so that neither can
/// miss one. Uploads are spelled out, since their steps come after the call that starts them.
macro_rules! layer_methods {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        /// Code between the handle and a backend, such as an audit log or a cipher.
        ///
        /// Each method is [`Backend`]'s or [`Upload`]'s, with what it wraps as `next`, and by
        /// default forwards to that. A layer sits below retries, so it sees every attempt.
        ///
        /// Objects change through `write`, `complete_upload`, `copy`, `rename`, `delete` and
        /// `delete_many`. A layer that must see every change overrides all six, or withdraws
        /// the optional ones in [`capabilities`](Self::capabilities).
        #[async_trait]
        pub trait Layer: Debug + Send + Sync + 'static {
            /// What the wrapped store can do.
            fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
                next.capabilities()
            }

            /// Whether a read gives the same bytes to the same callers as without this layer.
            ///
            /// The read cache sits above layers. Unless each says so, it keeps to memory, and shares
            /// nothing with other handles.
            fn is_transparent(&self) -> bool {
                false
            }
            $(
                #[doc = concat!("Wraps [`Backend::", stringify!($method), "`].")]
                async fn $method(
                    &self,
                    next: &Arc<dyn Backend>,
                    $($argument: $type),*
                ) -> Result<$output> {
                    next.$method($($argument),*).await
                }
            )*

            /// Wraps [`Backend::start_upload`].
            async fn start_upload(
                &self,
                next: &Arc<dyn Backend>,
                at: &Location,
                request: &WriteRequest,
            ) -> Result<Box<dyn Upload>> {
                next.start_upload(at, request).await
            }

            /// Wraps [`Upload::write_part`], for the upload to `at`.
            async fn write_part(
                &self,
                next: &Arc<dyn Upload>,
                at: &Location,
                part: &Part,
            ) -> Result<PartReceipt> {
                let _ = at;
                next.write_part(part).await
            }

            /// Wraps [`Upload::complete`], for the upload to `at`.
            async fn complete_upload(
                &self,
                next: &Arc<dyn Upload>,
                at: &Location,
                receipts: &[PartReceipt],
            ) -> Result<Option<Version>> {
                let _ = at;
                next.complete(receipts).await
            }

            /// Wraps [`Upload::abort`], for the upload to `at`.
            async fn abort_upload(&self, next: &Arc<dyn Upload>, at: &Location) -> Result<()> {
                let _ = at;
                next.abort().await
            }
        }

        #[async_trait]
        impl Backend for Layered {
            fn capabilities(&self) -> Capabilities {
                self.layer.capabilities(&self.next)
            }

            fn origin(&self) -> Origin {
                self.next.origin().private_if(!self.layer.is_transparent())
            }

            async fn identity(&self, at: &Location) -> Option<Secret> {
                self.next.identity(at).await
            }
            $(
                async fn $method(&self, $($argument: $type),*) -> Result<$output> {
                    self.layer.$method(&self.next, $($argument),*).await
                }
            )*

            async fn start_upload(
                &self,
                at: &Location,
                request: &WriteRequest,
            ) -> Result<Box<dyn Upload>> {
                let next = self.layer.start_upload(&self.next, at, request).await?;
                Ok(Box::new(LayeredUpload {
                    layer: self.layer.clone(),
                    next: next.into(),
                    at: at.clone(),
                }))
            }
        }
    };
}

layer_methods! {
    fn read(at: &Location, request: &ReadRequest) -> ReadReply;
    fn stat(at: &Location) -> Metadata;
    fn write(at: &Location, data: Payload, request: &WriteRequest) -> Option<Version>;
    fn list(prefix: &Location, request: &ListRequest) -> ListPage;
    fn delete(at: &Location, if_version: Option<&Version>) -> ();
    fn delete_many(locations: &[Location]) -> Vec<Result<()>>;
    fn copy(from: &Location, to: &Location, request: &CopyRequest) -> Option<Version>;
    fn rename(from: &Location, to: &Location, condition: &Condition) -> ();
    fn presign(at: &Location, method: PresignMethod, valid_for: Duration) -> Presigned;
}

/// `next`, wrapped in `layer`.
pub fn layered(layer: Arc<dyn Layer>, next: Arc<dyn Backend>) -> Arc<dyn Backend> {
    Arc::new(Layered { layer, next })
}

#[derive(Debug)]
struct Layered {
    layer: Arc<dyn Layer>,
    next: Arc<dyn Backend>,
}

#[derive(Debug)]
struct LayeredUpload {
    layer: Arc<dyn Layer>,
    next: Arc<dyn Upload>,
    at: Location,
}

#[async_trait]
impl Upload for LayeredUpload {
    fn is_sequential(&self) -> bool {
        self.next.is_sequential()
    }

    fn can_restart_part(&self) -> bool {
        self.next.can_restart_part()
    }

    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        self.layer.write_part(&self.next, &self.at, part).await
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        let Self { layer, next, at } = self;
        layer.complete_upload(next, at, receipts).await
    }

    async fn abort(&self) -> Result<()> {
        self.layer.abort_upload(&self.next, &self.at).await
    }
}
