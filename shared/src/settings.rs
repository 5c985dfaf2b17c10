//! The rule that every flag and environment variable follows for an empty value.

/// Returns the trimmed `value`. An empty string counts as unset, as deployment tools expect.
pub fn get_non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_non_empty_treats_whitespace_as_unset() {
        assert_eq!(get_non_empty(&Some(" ".to_owned())), None);
        assert_eq!(get_non_empty(&Some(" east ".to_owned())), Some("east"));
    }
}
