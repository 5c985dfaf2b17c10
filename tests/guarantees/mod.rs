//! Tests of the guarantees, on real Kafka and PostgreSQL. A `gN_` prefix names the guarantee under test.

mod background_tasks;
mod balancer;
mod connection_pool;
mod g11_queriers;
mod g12_tokens;
mod g13_progress_cache;
mod g13_replicas;
mod g14_trees;
mod g1_every_record;
mod g2_one_transaction;
mod g3_convergence;
mod g4_first_write;
mod g5_erasure;
mod g6_halts;
mod g7_old_copies;
mod g7_restore;
mod g8_creators;
mod g9_memory;
