//! What a listing must leave out, without the listing.

use storage_core::{Error, ListRequest, Location, Result};

use crate::list;

/// The errors that a recursive listing of `prefix` ends with: one for each file or directory that
/// it leaves out although it may hold data. This blocks while it reads the directories.
pub fn unlisted(prefix: &Location) -> Result<Vec<Error>> {
    let (prefix, mut request) = (prefix.to_prefix(), ListRequest::default());
    request.recursive = true;
    let mut errors = Vec::new();
    loop {
        let page = list::page(&prefix, &request)?;
        errors.extend(page.left_out);
        request.token = page.next;
        if request.token.is_none() {
            return Ok(errors);
        }
    }
}
