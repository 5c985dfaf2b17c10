//! The errors of the object store. None of them affects a database connection.

/// A failure to configure the object store, or to use one of its objects.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ObjectError {
    #[error(
        "the object store URL is invalid: {0}; expected s3://bucket/prefix, gs://bucket/prefix, \
         az://container/prefix or file:///directory"
    )]
    Url(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot configure the object store {url}: {cause}")]
    Settings { url: String, cause: Box<object_store::Error> },
    #[error("some segments are in an object store, but this process has no object store URL")]
    NotConfigured,
    #[error("the object store {url} is unavailable: {cause}")]
    Unavailable { url: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("the object {path} is missing from the object store")]
    Missing { path: String },
    #[error("the object {path} in the object store is damaged")]
    Damaged { path: String },
}
