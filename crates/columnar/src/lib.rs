//! The columns of an entry, and the Parquet encoder that exports and S3 destinations share.

mod column_buffer;
pub mod columns;
mod encoder;
mod schema;
#[cfg(test)]
mod tests;

pub use encoder::ParquetEncoder;
pub use parquet::errors::ParquetError;
