//! wasmtime's settings. Code that one of these engines has compiled runs in any other.

use std::{io, sync::Arc, time::Duration};

use ebb_sandbox::{TickGuard, Ticker};
use parking_lot::Mutex;
use wasmtime::{Config, Engine, EngineWeak};

/// How often running code checks whether its turn is over.
pub const TICK: Duration = Duration::from_millis(1);

pub fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).parallel_compilation(false);
    // The log shows only the cause of a trap. Without the tables for backtraces, code is smaller and loads faster.
    config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false).debug_symbols(false);
    config
}

/// Interrupts the code of several engines at each [`TICK`].
pub struct Epochs {
    engines: Arc<Mutex<Vec<EngineWeak>>>,
    ticker: Ticker,
}

impl Epochs {
    pub fn start() -> io::Result<Self> {
        let engines = Arc::new(Mutex::new(Vec::<EngineWeak>::new()));
        let ticked = engines.clone();
        let tick = move || ticked.lock().retain(|engine| engine.upgrade().inspect(Engine::increment_epoch).is_some());
        Ok(Self { engines, ticker: Ticker::start(TICK, tick)? })
    }

    pub fn add(&self, engine: &Engine) {
        self.engines.lock().push(engine.weak());
    }

    /// Code is interrupted only while a guard exists.
    pub fn keep_ticking(&self) -> TickGuard<'_> {
        self.ticker.keep_ticking()
    }
}
