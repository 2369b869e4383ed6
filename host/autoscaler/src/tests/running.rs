mod bundled;
mod harness;
mod kpa;
mod third_party;
