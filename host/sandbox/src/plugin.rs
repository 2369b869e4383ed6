//! A loaded plugin of any world. Each call runs within the plugin's limits, and outside simulations in a fresh instance.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wasmtime::{
    Store, UpdateDeadline,
    component::{Component, Instance, InstancePre},
};

use crate::{
    Error, Limits, Sandbox,
    call::Call,
    component::{compile_plugin, exports, is_version_of, wrong_world},
    error::{describe, one_line},
    slots::{Slot, Slots},
    usage::UsageRecorder,
};

/// Each open handle takes host memory that the memory limit does not see.
const MAX_HANDLES: usize = 10_000;

/// The generated index of the interface that a world exports.
pub trait Interface: Clone {
    /// With its package and version.
    const NAME: &str;
    type Functions;

    fn find(component: &InstancePre<Call>) -> wasmtime::Result<Self>;
    fn functions(&self, store: &mut Store<Call>, instance: &Instance) -> wasmtime::Result<Self::Functions>;
}

macro_rules! interface {
    ($module:ident, $name:literal) => {
        impl Interface for crate::bindings::$module::GuestIndices {
            const NAME: &str = $name;
            type Functions = crate::bindings::$module::Guest;

            fn find(component: &InstancePre<Call>) -> wasmtime::Result<Self> {
                Self::new(component)
            }

            fn functions(&self, store: &mut Store<Call>, instance: &Instance) -> wasmtime::Result<Self::Functions> {
                self.load(store, instance)
            }
        }
    };
}

interface!(policy, "ebb:plugin/policy@0.1.0");
interface!(strategy, "ebb:plugin/strategy@0.1.0");
interface!(translator, "ebb:plugin/translator@0.1.0");
interface!(adapter, "ebb:plugin/adapter@0.1.0");

pub struct Plugin<I: Interface> {
    component: InstancePre<Call>,
    interface: I,
    limits: Limits,
    slots: Arc<Slots>,
    pub usage: UsageRecorder,
    /// Present if calls share an instance.
    shared: Option<Mutex<Option<Box<Running<I>>>>>,
}

struct Running<I: Interface> {
    functions: I::Functions,
    store: Store<Call>,
    /// Declared last, so that it is freed only after the store has returned its instance to the pool.
    _slot: Slot,
}

impl<I: Interface> Plugin<I> {
    pub fn load(sandbox: &Sandbox, bytes: &[u8], limits: Limits) -> Result<Self, Error> {
        Self::link(sandbox, &compile_plugin(sandbox, bytes)?, limits)
    }

    pub fn link(sandbox: &Sandbox, component: &Component, limits: Limits) -> Result<Self, Error> {
        let exports = exports(component);
        if !exports.iter().any(|name| name == I::NAME) {
            return Err(match exports.iter().find(|name| is_version_of(name, I::NAME)) {
                Some(found) => Error::OtherVersion { expected: I::NAME, found: one_line(found) },
                None => wrong_world(I::NAME, &exports),
            });
        }
        let incompatible = |error| Error::Incompatible(describe(&error));
        let component = sandbox.linker.instantiate_pre(component).map_err(incompatible)?;
        let interface = I::find(&component).map_err(incompatible)?;
        let plugin = Self {
            component,
            interface,
            limits,
            slots: sandbox.slots.clone(),
            usage: sandbox.recorder.clone(),
            shared: None,
        };

        // Only an instance shows whether the functions have the right types, and whether it can start at all.
        plugin.call(|_, _| Ok(()))?;
        Ok(plugin)
    }

    /// The same plugin, whose calls share one instance.
    pub fn sharing_an_instance(&self) -> Self {
        let Self { component, interface, limits, slots, usage, .. } = self;
        let (component, interface, slots, usage) = (component.clone(), interface.clone(), slots.clone(), usage.clone());
        Self { component, interface, limits: *limits, slots, usage, shared: Some(Mutex::default()) }
    }

    pub fn call<T>(
        &self,
        function: impl FnMut(&I::Functions, &mut Store<Call>) -> wasmtime::Result<T>,
    ) -> Result<T, Error> {
        self.call_at(None, function)
    }

    /// Calls with the plugin's wall clock standing at `now`, counted from the Unix epoch.
    pub fn call_at<T>(
        &self,
        now: Option<Duration>,
        mut function: impl FnMut(&I::Functions, &mut Store<Call>) -> wasmtime::Result<T>,
    ) -> Result<T, Error> {
        let mut shared = self.shared.as_ref().map(Mutex::lock);
        if let Some(shared) = &mut shared
            && let Some(mut running) = shared.take()
            // Earlier calls may be the cause of a failure, as by using up the memory, so only a fresh instance's counts.
            && let Ok(result) = self.call_again(&mut running, now, &mut function)
        {
            **shared = Some(running);
            return Ok(result);
        }

        // Declared first, for the same reason as it is last in `Running`.
        let (slot, _ticking) = (self.slots.take(), self.slots.keep_ticking());
        let (started, mut store) = (Instant::now(), self.store(now));
        let result = self.instantiate(&mut store).and_then(|functions| match function(&functions, &mut store) {
            Ok(result) => Ok((functions, result)),
            Err(error) => Err(self.explain(&error, store.data())),
        });
        self.usage.record_call(started.elapsed(), store.data().memory.used());
        let (functions, result) = result.map_err(|error| self.usage.record_failure(error))?;
        if let Some(shared) = &mut shared {
            store.data_mut().finish(self.limits);
            **shared = Some(Box::new(Running { functions, store, _slot: slot }));
        }
        Ok(result)
    }

    fn call_again<T>(
        &self,
        Running { functions, store, .. }: &mut Running<I>,
        now: Option<Duration>,
        function: impl FnOnce(&I::Functions, &mut Store<Call>) -> wasmtime::Result<T>,
    ) -> wasmtime::Result<T> {
        let _ticking = self.slots.keep_ticking();
        store.data_mut().set_time(now);
        store.set_epoch_deadline(1);
        let result = function(functions, store);
        store.data_mut().finish(self.limits);
        result
    }

    fn instantiate(&self, store: &mut Store<Call>) -> Result<I::Functions, Error> {
        let instance = self.component.instantiate(&mut *store).map_err(|error| self.explain(&error, store.data()))?;
        self.interface.functions(store, &instance).map_err(|error| Error::Incompatible(describe(&error)))
    }

    fn store(&self, now: Option<Duration>) -> Store<Call> {
        let mut store = Store::new(self.component.engine(), Call::new(self.limits, now));
        store.limiter(|call| &mut call.memory);
        // Wasmtime spends this on each string and list that leaves the plugin, before it allocates the copy.
        store.set_hostcall_fuel(self.limits.output_bytes);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().deadline.tick()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    fn explain(&self, error: &wasmtime::Error, call: &Call) -> Error {
        if let Some(limit_reached) = error.downcast_ref::<Error>() {
            return limit_reached.clone();
        }
        let cause = error.root_cause().to_string();
        // Wasmtime keeps the type of this error private.
        if cause.contains("fuel allocated for hostcalls") {
            return Error::OutputTooLarge { limit: self.limits.output_bytes };
        }
        Error::Trapped(one_line(&call.printed.explain(cause.trim_start_matches("wasm trap: "))))
    }
}
