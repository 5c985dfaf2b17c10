//! Compares topic IDs, which some brokers do not support.

/// The zero UUID in base64, which a broker without topic IDs reports for every topic.
const ZERO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

/// Returns whether `topic_id` identifies a topic: it is neither empty nor `ZERO_TOPIC_ID`.
pub fn is_topic_id_known(topic_id: &str) -> bool {
    !topic_id.is_empty() && topic_id != ZERO_TOPIC_ID
}

/// Returns whether `left_id` and `right_id` identify different topics. An unknown ID never counts as different: a
/// broker upgrade assigns IDs to existing topics, and during the upgrade some brokers still report `ZERO_TOPIC_ID`.
pub fn are_topic_ids_different(left_id: &str, right_id: &str) -> bool {
    is_topic_id_known(left_id) && is_topic_id_known(right_id) && left_id != right_id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_known_ids_can_differ() {
        for (left_id, right_id, expected) in [
            ("one", "two", true),
            ("one", "one", false),
            (ZERO_TOPIC_ID, "one", false),
            ("one", ZERO_TOPIC_ID, false),
            ("", "one", false),
        ] {
            assert_eq!(are_topic_ids_different(left_id, right_id), expected, "{left_id} and {right_id}");
        }
    }
}
