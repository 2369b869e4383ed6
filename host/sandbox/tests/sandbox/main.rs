//! The sandbox, tested with real components. One binary, since each must link wasmtime.

mod components;
mod isolation;
mod limits;
mod loading;
mod released;
mod revision;
mod shared_instance;
mod worlds;
