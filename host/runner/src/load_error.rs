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
