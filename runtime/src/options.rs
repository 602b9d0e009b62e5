//! What a caller can ask of loading.

use crate::Numerics;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// Which form of a program to load.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub(crate) target: Option<String>,
    pub(crate) numerics: Numerics,
    pub(crate) may_wait: bool,
    notice: Option<Notice>,
}

type Begin = dyn Fn(&str) -> Box<dyn Any> + Send + Sync;

#[derive(Clone)]
struct Notice(Arc<Begin>);

impl fmt::Debug for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notice")
    }
}

impl LoadOptions {
    /// The fastest target that fits, in `fast` numerics.
    pub fn new() -> Self {
        LoadOptions::default()
    }

    /// Asks for one target, by name.
    #[must_use]
    pub fn target(self, name: impl Into<String>) -> Self {
        LoadOptions { target: Some(name.into()), ..self }
    }

    /// Asks for a numerics mode. `cpu` computes `fast` as `exact`, and alone has `vendor`.
    #[must_use]
    pub fn numerics(self, numerics: Numerics) -> Self {
        LoadOptions { numerics, ..self }
    }

    /// Lets loading use the queue of an adopted Vulkan device. Only then is a target chosen that
    /// assumes layouts, since a probe of those has to run. Naming such a target lets it too.
    #[must_use]
    pub fn may_wait(self) -> Self {
        LoadOptions { may_wait: true, ..self }
    }

    /// Calls `begin` with a kernel's name before it is compiled, which may take a driver seconds, and
    /// drops the result when that is over.
    #[must_use]
    pub fn with_progress<T: 'static>(
        self,
        begin: impl Fn(&str) -> T + Send + Sync + 'static,
    ) -> Self {
        LoadOptions { notice: Some(Notice(Arc::new(move |name| Box::new(begin(name))))), ..self }
    }

    pub(crate) fn give_notice(&self, kernel: &str) -> Option<Box<dyn Any>> {
        self.notice.as_ref().map(|Notice(begin)| begin(kernel))
    }

    /// The numerics that it asks for.
    pub fn chosen_numerics(&self) -> Numerics {
        self.numerics
    }
}
