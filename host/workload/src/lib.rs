//! Serves wasi:http components.
