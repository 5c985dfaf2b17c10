//! Tests of the account list, and of the reads that span all accounts.

mod commands;
mod feed_order;
mod many_accounts;
mod random_log;
mod reads;
mod routes;
