mod bundled;
mod harness;
mod kpa;
mod shared;
mod standby;
mod third_party;
