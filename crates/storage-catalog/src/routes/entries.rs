//! The routes that tables and views have alike.

use iceberg::TableIdent;
use serde::Deserialize;
use serde_json::json;
use storage_io::{ErrorKind, Operation};

use super::{loaded_file, no_content, reply};
use crate::call::{Call, check_has_path};
use crate::error::{ErrorReply, Result};

pub(super) async fn list(call: Call) -> Result {
    reply(json!({"identifiers": call.catalog.names(call.kind, &call.namespace()?).await?}))
}

pub(super) async fn load(call: Call) -> Result {
    loaded_file(&call.catalog.metadata(call.kind, &call.name()?).await?)
}

pub(super) async fn exists(call: Call) -> Result {
    match call.catalog.contains(call.kind, &call.name()?).await? {
        true => Ok(no_content()),
        false => Err(ErrorReply::new(
            404,
            "NoSuchTableException",
            "it is not in this catalog",
        )),
    }
}

pub(super) async fn register(call: Call) -> Result {
    #[derive(Deserialize)]
    struct Register {
        name: String,
        #[serde(rename = "metadata-location")]
        location: String,
        overwrite: Option<bool>,
    }
    let Register {
        name,
        location,
        overwrite,
    } = call.json()?;
    let (name, overwrite) = (new_name(&call, name)?, overwrite == Some(true));
    let is_missing = |cause: storage_io::Error| {
        cause.kind() == ErrorKind::NotFound && cause.operation() == Some(Operation::Stat)
    };
    match call
        .catalog
        .register(call.kind, &name, &location, overwrite)
        .await
    {
        Err(error) if storage_io::Error::find_in(&error).is_some_and(is_missing) => Err(
            ErrorReply::bad_request(format!("there is no file `{location}`")),
        ),
        registered => loaded_file(&registered?),
    }
}

pub(super) async fn rename(call: Call) -> Result {
    #[derive(Deserialize)]
    struct Rename {
        source: TableIdent,
        destination: TableIdent,
    }
    let Rename {
        source,
        destination,
    } = call.json()?;
    check_has_path(&destination.name)?;
    call.catalog
        .rename(call.kind, &source, &destination)
        .await?;
    Ok(no_content())
}

pub(super) async fn drop(call: Call) -> Result {
    call.catalog.unregister(call.kind, &call.name()?).await?;
    Ok(no_content())
}

/// `name` in the namespace of the call's path.
pub(super) fn new_name(call: &Call, name: String) -> Result<TableIdent> {
    check_has_path(&name)?;
    Ok(TableIdent::new(call.namespace()?, name))
}
