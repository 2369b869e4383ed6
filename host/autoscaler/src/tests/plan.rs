mod case;
mod failing;
mod hpa;
mod policies;
mod scaling;
mod standby;
mod unrouted;
mod waking;
