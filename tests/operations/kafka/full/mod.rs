//! Tests that start dedicated Kafka brokers.

mod durability;
mod slow_fetches;
mod unreachable_broker;
