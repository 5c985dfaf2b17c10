//! Tests of connection limits, encryption, credentials, shutdown, traces and the commands' help.

pub mod authority;
mod broker;
mod full;
mod help;
mod https;
mod kafka;
mod keys;
mod listener;
mod logs;
mod postgres;
mod shutdown;
mod traces;
