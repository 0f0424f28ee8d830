//! Proof that a task comes from the cluster's scheduler.
//!
//! Ballista logs a task's settings, but not its encoded plan. So the proof goes in the plan, and
//! a seal from a log is of no use on an executor. Each task's root is a shuffle writer, which
//! only this codec can decode.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use ring::digest::SHA256_OUTPUT_LEN;
use ring::hmac;
use storage_io::{Error, ErrorKind};

use crate::Cluster;
use crate::registry::external;

/// Ends a signed node, after its signature.
const SIGNED: &[u8] = b"storage-ballista signed v1";

/// Adds a signature to each node that another codec encodes.
#[derive(Debug)]
pub(super) struct SigningCodec {
    cluster: Cluster,
    inner: Arc<dyn PhysicalExtensionCodec>,
}

impl SigningCodec {
    pub(super) fn around(
        given: Option<Arc<dyn PhysicalExtensionCodec>>,
        cluster: &Cluster,
    ) -> Arc<dyn PhysicalExtensionCodec> {
        Arc::new(Self {
            cluster: cluster.clone(),
            inner: given.unwrap_or_else(|| Arc::new(BallistaPhysicalExtensionCodec::default())),
        })
    }
}

impl PhysicalExtensionCodec for SigningCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buf: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let start = buf.len();
        self.inner.try_encode(node, buf, converter)?;
        let signature = hmac::sign(&self.cluster.key.plans, &buf[start..]);
        buf.extend([signature.as_ref(), SIGNED].concat());
        Ok(())
    }

    fn try_decode(
        &self,
        buf: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        ctx: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let signed = buf.strip_suffix(SIGNED).and_then(<[u8]>::split_last_chunk);
        let (node, signature) = signed.unwrap_or((buf, &[0; SHA256_OUTPUT_LEN]));
        // A task with no handle reaches no store. It runs, as its client then learns the cause.
        if self.cluster.received(ctx.session_config()).is_ok()
            && hmac::verify(&self.cluster.key.plans, node, signature).is_err()
        {
            let why = "the task has a storage handle, but is not from this cluster's scheduler";
            return Err(external(Error::new(ErrorKind::CredentialsInvalid, why)));
        }
        self.inner.try_decode(node, inputs, ctx, converter)
    }

    fn try_encode_expr(
        &self,
        node: &Arc<dyn PhysicalExpr>,
        buf: &mut Vec<u8>,
        ctx: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        self.inner.try_encode_expr(node, buf, ctx)
    }

    fn try_decode_expr(
        &self,
        buf: &[u8],
        inputs: &[Arc<dyn PhysicalExpr>],
        ctx: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.inner.try_decode_expr(buf, inputs, ctx)
    }

    fn try_encode_udf(&self, node: &ScalarUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udf(node, buf)
    }

    fn try_decode_udf(&self, name: &str, buf: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.inner.try_decode_udf(name, buf)
    }

    fn try_encode_udaf(&self, node: &AggregateUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udaf(node, buf)
    }

    fn try_decode_udaf(&self, name: &str, buf: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.inner.try_decode_udaf(name, buf)
    }

    fn try_encode_udwf(&self, node: &WindowUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udwf(node, buf)
    }

    fn try_decode_udwf(&self, name: &str, buf: &[u8]) -> Result<Arc<WindowUDF>> {
        self.inner.try_decode_udwf(name, buf)
    }

    fn try_encode_higher_order_function(
        &self,
        node: &HigherOrderUDF,
        buf: &mut Vec<u8>,
    ) -> Result<()> {
        self.inner.try_encode_higher_order_function(node, buf)
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        buf: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        self.inner.try_decode_higher_order_function(name, buf)
    }
}
