//! Proving that a store honours the conditions that it accepts, on an object that nothing reads.

use storage_io::{
    Condition, Effect, Error, ErrorClass, ErrorKind, Location, Result, Storage, WriteId, Written,
};

use crate::conditional::swap;

pub(crate) struct Probe<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) at: &'a Location,
}

impl Probe<'_> {
    /// `Unsupported` if a create-only write replaces an object. It is one request once the
    /// probe's object exists.
    pub(crate) async fn create_only(&self) -> Result<()> {
        let proof = self.expect_refusal(Condition::IfAbsent, "create-only (`If-None-Match`)");
        match proof.await {
            // On GCS, replacing an object takes the right to delete it.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && self.storage.exists(self.at).await? =>
            {
                Ok(())
            }
            proof => proof,
        }
    }

    /// `Unsupported` if a swap replaces a version other than its own. Gives the condition that
    /// was refused. The probe's object must exist.
    pub(crate) async fn swaps(&self) -> Result<Condition> {
        let condition = swap(self.storage.stat(self.at).await?.version)?;
        self.expect_refusal(condition.clone(), "swap (`If-Match`)")
            .await?;
        Ok(condition)
    }

    /// Whether a swap creates an object that is not there, as MinIO's does.
    pub(crate) async fn swap_creates(&self, condition: Condition) -> Result<bool> {
        match self.write(condition).await {
            Ok(_) => Ok(true),
            Err(error) if is_refusal(&error) || error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// A write that goes through makes its own condition false. The third allows for someone who
    /// deleted the folder between two.
    async fn expect_refusal(&self, condition: Condition, name: &str) -> Result<()> {
        let (mut accepted, mut unsettled) = (0, 0);
        while accepted < 3 {
            match self.write(condition.clone()).await {
                Ok(_) => accepted += 1,
                Err(error) if is_refusal(&error) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Unsettled && unsettled < 3 => {
                    unsettled += 1
                }
                Err(error) => return Err(error.not_applied()),
            }
        }
        let why =
            format!("this store ignores the condition of a {name} write, and would lose commits");
        let error = Error::new(ErrorKind::Unsupported, why);
        Err(error.not_applied().at(self.at))
    }

    /// The content is random, as a version may follow from it.
    async fn write(&self, condition: Condition) -> Result<Written> {
        let write = self.storage.write(self.at, WriteId::random().to_string());
        write.condition(condition).await
    }
}

/// A refusal after a lost reply is unsettled, and may not have come from the store.
fn is_refusal(error: &Error) -> bool {
    error.class() == ErrorClass::Precondition && error.effect() == Effect::NotApplied
}
