//! What identifies the process in its logs, metrics and spans.

/// Which of ebb's processes this is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    Controller,
    Proxy,
    Operator,
    /// All of ebb in one.
    #[default]
    Standalone,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Controller => "controller",
            Self::Proxy => "proxy",
            Self::Operator => "operator",
            Self::Standalone => "standalone",
        }
    }
}

#[derive(Clone, Default)]
pub struct Identity {
    pub role: Role,
    pub commit: &'static str,
    pub pod: Option<String>,
}
