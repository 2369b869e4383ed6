//! A plugin's code, which for a bundled plugin is compiled when it is first needed.

use std::sync::LazyLock;

type Load<T> = Box<dyn FnOnce() -> Result<T, String> + Send>;

/// The code, or why there is none.
pub struct LazyCode<T>(LazyLock<Result<T, String>, Load<T>>);

impl<T: Send + 'static> LazyCode<T> {
    pub fn new(load: impl FnOnce() -> Result<T, ebb_sandbox::Error> + Send + 'static) -> Self {
        Self(LazyLock::new(Box::new(|| load().map_err(|error| error.to_string()))))
    }

    pub fn ready(code: Result<T, String>) -> Self {
        Self(LazyLock::new(Box::new(|| code)))
    }

    /// May block, to compile.
    pub fn get(&self) -> Result<&T, &str> {
        self.0.as_ref().map_err(String::as_str)
    }

    /// Whether [`Self::get`] has returned before, and so will not block.
    pub fn is_loaded(&self) -> bool {
        LazyLock::get(&self.0).is_some()
    }
}
