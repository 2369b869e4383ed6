//! Why a component could not be compiled or loaded.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The component cannot run, however often it is tried.
    #[error("{0}")]
    Invalid(String),
    /// The machine is at fault, as when its disk is full.
    #[error("{0}")]
    Unavailable(String),
}

impl LoadError {
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Invalid(_))
    }
}

impl From<tokio::task::JoinError> for LoadError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Unavailable(format!("loading has stopped: {error}"))
    }
}
