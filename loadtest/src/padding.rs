//! Generates the text that pads an entry to the requested size.

use std::fmt::Write;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// The kind of padding text.
#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Padding {
    /// Words, numbers and hashes, like a log excerpt
    Realistic,
    /// One repeated letter, so that a small Kafka fetch decompresses to a very large size
    Compressible,
}

/// The pool is longer than a compressor's window, so that entries do not compress against each other.
const POOL_BYTES: usize = 8 * 1024 * 1024;

const WORDS: [&str; 16] = [
    "request",
    "timeout",
    "upstream",
    "retrying",
    "latency",
    "exceeded",
    "on",
    "host",
    "connection",
    "pool",
    "exhausted",
    "after",
    "deploy",
    "of",
    "error",
    "threshold",
];

/// Pregenerated ASCII that needs no JSON escaping. Slicing it is much cheaper than generating text per entry.
pub struct PaddingPool(String);

impl PaddingPool {
    pub fn new(padding: Padding, rng: &mut impl Rng) -> Self {
        match padding {
            Padding::Compressible => Self("a".repeat(POOL_BYTES)),
            Padding::Realistic => {
                let mut pool_text = String::with_capacity(POOL_BYTES + 128);
                while pool_text.len() < POOL_BYTES {
                    for _ in 0..5 {
                        pool_text.push_str(WORDS.choose(rng).expect("WORDS is not empty"));
                        pool_text.push(' ');
                    }
                    let latency_ms = rng.random_range(0..5000);
                    let trace_id = rng.next_u64();
                    write!(pool_text, "{latency_ms}ms trace={trace_id:016x}; ")
                        .expect("writing to a String cannot fail");
                }
                Self(pool_text)
            }
        }
    }

    /// Returns `length_bytes` bytes from an offset that `random_value` determines.
    pub fn get_slice(&self, length_bytes: usize, random_value: u64) -> &str {
        let offset = random_value as usize % (POOL_BYTES - length_bytes);
        &self.0[offset..][..length_bytes]
    }
}
