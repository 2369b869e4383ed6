//! Reads the errors of the engine's client.

use anyhow::anyhow;
use bollard::errors::Error;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The engine's message, without the prefix that bollard adds.
pub fn engine_error(error: Error) -> anyhow::Error {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            anyhow!(message)
        }
        other => anyhow!("the container engine does not answer: {other}"),
    }
}

/// Podman has states, such as `stopped`, that bollard does not know. ebb reads only whether a container is running.
pub fn ignore_unknown_state<T: DeserializeOwned>(answer: Result<T, Error>) -> Result<T, Error> {
    let Err(Error::JsonDataError { contents, .. }) = &answer else { return answer };
    let mut value: Value = serde_json::from_str(contents)?;
    value.pointer_mut("/State/Status").map(Value::take);
    for listed in value.as_array_mut().into_iter().flatten() {
        listed.get_mut("State").map(Value::take);
    }
    Ok(serde_json::from_value(value)?)
}

pub fn is_not_found(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}
