//! Takes a component from its bytes to code on disk, and from there into memory and out again.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    task::spawn_blocking,
    time::sleep,
};
use wasmtime::component::Linker;

use crate::{
    code::{Code, Swept},
    code_store::{CodeStore, Key, MAX_UNUSED_BYTES},
    compiler::Compiler,
    engine::Epochs,
    guest::Guest,
    handler::Handler,
    imports,
    load_error::LoadError,
    priority::Priority,
    slot_pool::{self, SlotPool},
};

/// Code leaves memory after one or two of these without a request.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3);

/// Trimming the heap holds up requests, so a busy process waits until it has unloaded this many components.
const UNLOADS_PER_TRIM: usize = 32;

/// Also gives a new process the time to find the code that it needs.
const PRUNE_DELAY: Duration = Duration::from_secs(120);

/// Hashing and writing whole files takes no more threads than this, so that it does not delay wakes.
const FILE_JOBS: usize = 2;

pub struct Loader {
    pub epochs: Epochs,
    linker: Linker<Guest>,
    pool: Mutex<Weak<SlotPool>>,
    store: CodeStore,
    compiler: Compiler,
    codes: Mutex<HashMap<Key, Weak<Code>>>,
    file_jobs: Semaphore,
    sweep_due: Notify,
    prune_due: Arc<Notify>,
}

impl Loader {
    pub fn new(linker: Linker<Guest>, store: CodeStore, compiler: Compiler) -> std::io::Result<Self> {
        let epochs = Epochs::start()?;
        epochs.add(linker.engine());
        Ok(Self {
            epochs,
            linker,
            pool: Mutex::default(),
            store,
            compiler,
            codes: Mutex::default(),
            file_jobs: Semaphore::new(FILE_JOBS),
            sweep_due: Notify::new(),
            prune_due: Arc::default(),
        })
    }

    pub async fn find(self: &Arc<Self>, source: String) -> Option<Arc<Code>> {
        let find = move |loader: &Self| {
            let Some(code) = loader.store.recall(&source).map(|key| loader.code(key)) else { return Ok(None) };
            Ok(loader.link(&code)?.map(|_| code))
        };
        self.file_job(find).await.ok()?
    }

    pub async fn compile(
        self: &Arc<Self>,
        source: Option<String>,
        wasm: Vec<u8>,
        priority: &Priority,
    ) -> Result<Arc<Code>, LoadError> {
        let inspect = move |loader: &Self| {
            imports::check(&loader.linker, &wasm).map_err(LoadError::Invalid)?;
            Ok((loader.code(loader.store.key(&wasm)), slot_pool::has_bounded_stacks(&wasm), wasm))
        };
        let (code, fits_pool, wasm) = self.file_job(inspect).await?;
        if !self.is_compiled(&code).await? {
            let _ticket = self.compiler.queue.wait(code.key, wasm.len(), priority).await;
            if !self.is_compiled(&code).await? {
                let ((compiled, _memory), code) = (self.compiler.compile(wasm).await?, code.clone());
                self.file_job(move |loader| loader.keep(&code, &compiled, fits_pool)).await?;
            }
        }
        if let Some((source, key)) = source.zip(Some(code.key)) {
            let remember = move |loader: &Self| {
                loader.store.remember(&source, key);
                Ok(())
            };
            self.file_job(remember).await?;
        }
        Ok(code)
    }

    /// Loads the code for requests, and blocks. Returns false if its file is missing or damaged.
    pub fn load(&self, code: &Code) -> Result<bool, LoadError> {
        Ok(self.link(code)?.map(|handler| code.set_loaded(handler)).is_some())
    }

    /// Loads the code for the slot pool too, and blocks. Where that fails, requests are only slower.
    pub fn add_to_pool(&self, code: &Code) {
        let Some(entry) = code.entry.lock().clone().filter(|entry| entry.fits_pool) else { return };
        let add = || {
            let pool = self.pool().map_err(|error| anyhow::anyhow!("{error:#}"))?;
            if let Some((component, _)) = self.store.load(pool.linker.engine(), code.key, Some(entry))? {
                code.set_pooled(Handler::new(&pool.linker, &component)?, pool);
                self.sweep_soon();
            }
            anyhow::Ok(())
        };
        if let Err(error) = add() {
            tracing::debug!("a component runs without the slot pool: {error:#}");
        }
    }

    /// Says that some code may have become idle.
    pub fn sweep_soon(&self) {
        self.sweep_due.notify_one();
    }

    /// Sleeps while no code can become idle.
    pub async fn sweep_forever(self: Arc<Self>) {
        let mut untrimmed = 0;
        loop {
            self.sweep_due.notified().await;
            sleep(SWEEP_INTERVAL).await;
            let loader = self.clone();
            let (unloaded, is_any_in_use) = spawn_blocking(move || loader.sweep()).await.unwrap_or_default();
            untrimmed += unloaded;
            if is_any_in_use {
                self.sweep_soon();
            }
            if !is_any_in_use || untrimmed >= UNLOADS_PER_TRIM {
                untrimmed = 0;
                ebb_heap::trim();
            }
        }
    }

    /// Returns how many components it has unloaded, and whether any has had requests.
    pub fn sweep(&self) -> (usize, bool) {
        let codes = Vec::from_iter(self.codes.lock().values().filter_map(Weak::upgrade));
        let swept = Vec::from_iter(codes.iter().map(|code| code.sweep()));
        codes.iter().filter(|code| code.take_idle_file()).for_each(|code| self.store.deactivate(code.key));
        (swept.iter().filter(|swept| **swept == Swept::Unloaded).count(), swept.contains(&Swept::InUse))
    }

    pub async fn prune_forever(self: Arc<Self>) {
        loop {
            self.prune_due.notified().await;
            sleep(PRUNE_DELAY).await;
            self.codes.lock().retain(|_, code| code.strong_count() > 0);
            let prune = |loader: &Self| {
                loader.store.prune(MAX_UNUSED_BYTES, |key| loader.is_used(key));
                Ok(())
            };
            let _ = self.file_job(prune).await;
        }
    }

    fn code(&self, key: Key) -> Arc<Code> {
        let mut codes = self.codes.lock();
        codes.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let code = Arc::new(Code::new(key, self.prune_due.clone()));
            codes.insert(key, Arc::downgrade(&code));
            code
        })
    }

    fn is_used(&self, key: &Key) -> bool {
        self.codes.lock().get(key).is_some_and(|code| code.strong_count() > 0)
    }

    async fn is_compiled(self: &Arc<Self>, code: &Arc<Code>) -> Result<bool, LoadError> {
        let code = code.clone();
        self.file_job(move |loader| Ok(loader.link(&code)?.is_some())).await
    }

    fn keep(&self, code: &Code, compiled: &[u8], fits_pool: bool) -> Result<(), LoadError> {
        let entry = self.store.write(code.key, compiled, fits_pool, |key| self.is_used(key))?;
        *code.entry.lock() = Some(entry);
        self.prune_due.notify_one();
        let lost =
            || LoadError::Unavailable("the compiled code was removed or damaged as soon as it was written".into());
        self.link(code)?.map(drop).ok_or_else(lost)
    }

    /// `None` if the code's file is missing or damaged.
    fn link(&self, code: &Code) -> Result<Option<Handler>, LoadError> {
        let known = code.entry.lock().clone();
        let Some((component, entry)) = self.store.load(self.linker.engine(), code.key, known)? else { return Ok(None) };
        *code.entry.lock() = Some(entry);
        code.set_read();
        self.sweep_soon();
        Handler::new(&self.linker, &component).map(Some).map_err(|error| LoadError::Invalid(format!("{error:#}")))
    }

    fn pool(&self) -> wasmtime::Result<Arc<SlotPool>> {
        let mut current = self.pool.lock();
        if let Some(pool) = current.upgrade() {
            return Ok(pool);
        }
        let pool = Arc::new(SlotPool::new()?);
        self.epochs.add(pool.linker.engine());
        *current = Arc::downgrade(&pool);
        Ok(pool)
    }

    async fn file_job<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> Result<T, LoadError> + Send + 'static,
    ) -> Result<T, LoadError> {
        let (_permit, loader) = (self.file_jobs.acquire().await, self.clone());
        spawn_blocking(move || job(&loader)).await?
    }
}
