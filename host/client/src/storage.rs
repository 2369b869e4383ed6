//! Whether `ebb up` can write to its disk.

use kube::{Client, core::Request};

use crate::{kinds, output};

/// A sentence with the cause, if writes fail.
pub async fn write_error(client: &Client) -> anyhow::Result<Option<String>> {
    match client.request_text(Request::new("/readyz").get("storage", &Default::default())?).await {
        Ok(_) => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 500 => {
            Ok(Some(format!("`ebb up` may refuse changes: {}", status.message)))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn warn_if_unwritable(client: &Client) -> kube::Result<()> {
    if kinds::is_standalone(client).await?
        && let Ok(Some(write_error)) = write_error(client).await
    {
        output::print_stderr(format_args!("warning: {write_error}"));
    }
    Ok(())
}
