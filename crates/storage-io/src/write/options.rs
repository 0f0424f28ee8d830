//! Checking a write's options against the store, before any request.

use storage_core::{
    Capability, Condition, Error, ErrorKind, Mark, PendingWrite, Result, WriteId, WriteRequest,
};

use super::attributes;
use crate::request::Target;

const MAX_TAGS: usize = 10;
const MAX_TAG_NAME: usize = 128;
const MAX_TAG_VALUE: usize = 256;

#[derive(Debug, Clone, Default)]
pub(crate) struct WriteOptions {
    pub(crate) request: WriteRequest,
    pub(crate) size_hint: Option<u64>,
    pub(crate) id: Option<WriteId>,
    /// Whether an earlier call with this id may have landed.
    pub(crate) is_repeat: bool,
}

impl WriteOptions {
    /// Refuses what the store cannot do, and what not every store would keep as given.
    pub(crate) fn check(&mut self, target: &Target) -> Result<()> {
        let request = &mut self.request;
        require_condition(target, &request.condition)?;
        if !request.attributes.is_empty() {
            target.require(Capability::Attributes, "content types or user metadata")?;
            attributes::check(&mut request.attributes)?;
        }
        if self.id.is_some() {
            target.require(Capability::Attributes, "write ids")?;
        }
        if !request.tags.is_empty() {
            target.require(Capability::Tags, "tags")?;
            check_tags(request)?;
        }
        Ok(())
    }

    /// The request to send, with a mark if the write has a condition, an id or parts.
    pub(crate) fn marked(&self, target: &Target, is_upload: bool) -> MarkedRequest {
        let mut request = self.request.clone();
        let condition = request.condition.clone();
        let needs_mark = is_upload || self.id.is_some() || condition != Condition::None;
        let pending = (needs_mark && target.has(Capability::Attributes)).then(|| {
            let id = self.id.unwrap_or_else(WriteId::random);
            Mark::new(id, condition.clone()).put(&mut request.attributes);
            PendingWrite::new(target.location.clone(), id, condition)
        });
        MarkedRequest { request, pending }
    }
}

pub(crate) struct MarkedRequest {
    pub(crate) request: WriteRequest,
    pub(crate) pending: Option<PendingWrite>,
}

pub(crate) fn require_condition(target: &Target, condition: &Condition) -> Result<()> {
    target.require(Capability::Write, "writes")?;
    match condition {
        Condition::None => Ok(()),
        Condition::IfAbsent => target.require(Capability::CreateIfAbsent, "`if_absent`"),
        Condition::IfVersion(_) => target.require(Capability::CompareAndSwap, "`if_version`"),
    }
}

fn check_tags(request: &WriteRequest) -> Result<()> {
    let is_too_long = |(name, value): (&String, &String)| {
        name.chars().count() > MAX_TAG_NAME || value.chars().count() > MAX_TAG_VALUE
    };
    if request.tags.len() > MAX_TAGS || request.tags.iter().any(is_too_long) {
        let why = format!(
            "an object has at most {MAX_TAGS} tags, with names of {MAX_TAG_NAME} characters and \
             values of {MAX_TAG_VALUE}"
        );
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    if request.tags.contains_key("") {
        return Err(Error::new(ErrorKind::InvalidConfig, "a tag needs a name"));
    }
    Ok(())
}
