//! One person, who appears in different ways among other people's entries.

use serde_json::{Value, json};

use crate::harness::build_sample_entry_with;

/// The arguments that erase the person. `assert_person_absent` finds any form of either value.
pub const VALUE_ARGS: [&str; 6] =
    ["--value", "quixotic@example.com", "--value", "Zyzzyva Müller", "--value", "5559876543"];
pub const ACCOUNTS: [&str; 3] = ["acme", "globex", "initech"];
/// The number of entries that `build_person_entries` returns.
pub const PERSON_ENTRY_COUNT: usize = 12;

/// Builds entries 1 to `PERSON_ENTRY_COUNT` of `account`, each of which has the person in another way.
pub fn build_person_entries(account: &str) -> Vec<Value> {
    let build_user = |id| json!({"type": "user", "id": id});
    let fields_by_entry: [Value; PERSON_ENTRY_COUNT] = [
        json!({"actor": {"type": "user", "id": "quixotic@example.com", "name": "Zyzzyva Müller"}}),
        json!({"actor": build_user("bob"), "impersonator": build_user("QUIXOTIC@example.com")}),
        json!({"related": [build_user("bob"), build_user("quixotic@example.com")]}),
        json!({"summary": "Bob invited ZYZZYVA MÜLLER today"}),
        json!({"details": {"roles": {"quixotic@example.com": "admin", "bob@example.com": "viewer"}}}),
        json!({"details": {"phones": [15_559_876_543_u64, 42]}}),
        json!({"details": {"body": r#"{"to":"Zyzzyva M\u00fcller","cc":"bob"}"#}}),
        json!({"details": {"url": "/reset?user=quixotic%40example.com&step=2"}}),
        json!({"correlation_id": "login-quixotic@example.com-7"}),
        json!({"requested_by": {"mail": "Quixotic@Example.com"}}),
        json!({"context": {"user_agent": "crawler/1.0 (quixotic@example.com)"}}),
        json!({"type": "call.5559876543"}),
    ];
    let build_entry = |(mut fields, entry_number): (Value, u32)| {
        fields["account"] = account.into();
        build_sample_entry_with(entry_number, fields)
    };
    fields_by_entry.into_iter().zip(1..).map(build_entry).collect()
}

/// Returns whether `content` has any form of the person's values. It finds the abbreviated terms of an index too.
pub fn contains_person(content: &str) -> bool {
    let lowercase_content = content.to_lowercase();
    ["quixotic", "zyzzyva", "5559876543", "\nwqui", "\nwzyz"]
        .iter()
        .any(|word| lowercase_content.contains(word))
}

#[track_caller]
pub fn assert_person_absent(content: &str, content_description: &str) {
    let matching_line = content.lines().find(|line| contains_person(line));
    assert!(!contains_person(content), "the person is in {content_description}: {matching_line:.400?}");
}
