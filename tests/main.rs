//! The tests that run Annal's programs. They are one binary, because linking a test binary is slow.

mod access_log;
mod api;
mod audit;
mod capture;
mod client;
mod convergence;
mod deploy;
mod destinations;
mod dev;
mod forwarding;
mod guarantees;
mod harness;
mod import;
mod operations;
mod publishing;
mod reading;
mod retention;
mod secure;
mod shadow;
mod signing;
mod storage;
mod values;
