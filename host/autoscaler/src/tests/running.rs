mod bundled;
mod harness;
mod kpa;
mod standby;
mod third_party;
