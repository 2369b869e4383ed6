mod bundled;
mod harness;
mod kpa;
mod reads;
mod shared;
mod standby;
mod third_party;
mod usage;
