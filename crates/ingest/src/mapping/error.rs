//! The error of compiling a map.

/// The reason why a map is invalid.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MapError {
    #[error("{}", .0.to_string().trim_end())]
    Toml(#[from] toml::de::Error),
    /// The value of the TOML key `key` violates `rule`.
    #[error("`{key}` {rule}")]
    Key { key: String, rule: String },
}
