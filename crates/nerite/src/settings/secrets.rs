//! The settings that are only ever variables, so that no other user can read them in `ps`.

use std::env::{self, VarError};

use crate::failure::Failure;

pub const ROOT_PASSWORD_VARIABLE: &str = "NERITE_ROOT_PASSWORD";
pub const CLUSTER_SECRET_VARIABLE: &str = "NERITE_CLUSTER_SECRET";

pub struct Secrets {
    pub root_password: Option<String>,
    pub cluster_secret: Option<String>,
}

impl Secrets {
    /// Removes the variables, so that Python workers do not inherit them. Empty is as if unset.
    ///
    /// # Safety
    ///
    /// No other thread may be running.
    pub unsafe fn take() -> Result<Self, Failure> {
        let [root_password, cluster_secret] = [ROOT_PASSWORD_VARIABLE, CLUSTER_SECRET_VARIABLE]
            .map(|name| {
                let value = env::var(name);
                // SAFETY: the caller promises that no thread is reading the environment.
                unsafe { env::remove_var(name) };
                match value {
                    Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
                    Err(VarError::NotPresent) => Ok(None),
                    Err(VarError::NotUnicode(_)) => {
                        Err(Failure::Fatal(format!("{name} is not valid UTF-8")))
                    }
                }
            });
        Ok(Self { root_password: root_password?, cluster_secret: cluster_secret? })
    }
}
