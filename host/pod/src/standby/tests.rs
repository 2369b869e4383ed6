//! The order, the holds and the postponement, on a paused clock.
