//! G12: every route, with every kind of token.

use std::path::Path;

use serde_json::{Value, json};

use super::routes::ROUTE_CASES;
use super::routes::RequiredAccess::{self, *};
use crate::dev::{DevServer, parse_reference};
use crate::harness::{ApiClient, Program, build_annal_command, build_sample_entry_with, wait_until};

/// Signs a token for reading `acme`, with `claim_overrides` applied to its claims. Uses OpenSSL, as docs/api.md shows.
pub async fn sign_token(key_path: &Path, claim_overrides: Value) -> String {
    const SCRIPT: &str = r#"
        encode() { openssl base64 -A | tr '+/' '-_' | tr -d '='; }
        printf '%s.%s' "$(printf '{"alg":"EdDSA"}' | encode)" "$(encode)" > signed
        printf '%s.%s' "$(cat signed)" "$(openssl pkeyutl -sign -rawin -inkey "$0" -in signed | encode)""#;
    let mut claims = json!({"aud": "annal", "exp": 9_000_000_000_u64, "jti": "1", "sub": "ada", "account": "acme", "scope": "read"});
    let members = claims.as_object_mut().unwrap();
    members.extend(claim_overrides.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    let temp_directory = tempfile::tempdir().unwrap();
    let program = Program::new("sh").args(["-ec", SCRIPT]).args([key_path]).current_dir(&temp_directory);
    program.stdin(claims.to_string()).run().await.assert_success()
}

pub async fn create_client_with_claims(dev_server: &DevServer, claim_overrides: Value) -> ApiClient {
    dev_server
        .api_client
        .with_token(&sign_token(&dev_server.get_data_directory().join("signing.key"), claim_overrides).await)
}

/// Returns entries whose `type` identifies the tokens that may read them. On one partition, `0:2` is a reject of `acme`
/// and `0:4` a reject of `globex`.
pub fn build_two_account_entries() -> Vec<Value> {
    let build_typed_entry = |entry_number, entry_type: &str, subject, mut fields: Value| {
        fields["type"] = entry_type.into();
        fields["summary"] = "secret".into();
        fields["subject"] = parse_reference(subject);
        build_sample_entry_with(entry_number, fields)
    };
    let imported_fields =
        json!({"actor": parse_reference("user:U7"), "source": "pagerduty", "source_id": "PD2"});
    vec![
        build_typed_entry(1, "@acme", "incident:A", json!({})),
        build_typed_entry(2, "@acme-elsewhere", "incident:B", imported_fields),
        build_typed_entry(2, "@acme-elsewhere", "incident:B", json!({})),
        build_typed_entry(3, "@globex", "incident:A", json!({"account": "globex"})),
        build_typed_entry(3, "@globex", "incident:C", json!({"account": "globex"})),
        build_typed_entry(
            4,
            "@acme-elsewhere",
            "schedule:S",
            json!({"actor": parse_reference("incident:A")}),
        ),
        build_typed_entry(5, "@globex", "schedule:S", json!({"account": "globex"})),
    ]
}

/// A token with the access that it must grant and the content that it must not reveal.
pub struct TokenCase {
    pub name: String,
    pub token: Option<String>,
    /// `None` for a token that every route must reject as invalid.
    pub granted_access: Option<&'static [RequiredAccess]>,
    /// Strings that no response to this token may contain.
    pub forbidden_texts: &'static [&'static str],
}

pub const READ_ACCESS: &[RequiredAccess] =
    &[Read, ReadWholeAccount, ReadOtherTimelineEntry, ReadTokenAccount];
const ALL_ENTRY_MARKERS: &[&str] = &["@acme", "@globex"];
pub const EVERY_SCOPE: &str = "read publish admin erase";

impl TokenCase {
    pub fn invalid(name: impl ToString, token: Option<String>) -> Self {
        Self { name: name.to_string(), token, granted_access: None, forbidden_texts: ALL_ENTRY_MARKERS }
    }
}

/// Returns every kind of token that can be signed with `key_path`, and invalid and forged tokens.
pub async fn build_token_cases(key_path: &Path) -> Vec<TokenCase> {
    // Each case has the claim overrides, the granted access and the forbidden strings.
    let valid_cases: [(Value, &[RequiredAccess], &[&str]); 14] = [
        (json!({"scope": "read"}), READ_ACCESS, &["@globex"]),
        (json!({"scope": "publish", "aud": ["billing", "annal"]}), &[Publish], ALL_ENTRY_MARKERS),
        (json!({"scope": "admin", "exp": 9_000_000_000.5}), &[Admin, AdminAnyAccount], ALL_ENTRY_MARKERS),
        (json!({"scope": "write READ"}), &[], ALL_ENTRY_MARKERS),
        (
            json!({"scope": EVERY_SCOPE, "account": "globex"}),
            &[ReadTokenAccount, AdminAnyAccount],
            &["@acme"],
        ),
        (
            json!({"scope": EVERY_SCOPE, "account": "ACME"}),
            &[ReadTokenAccount, AdminAnyAccount],
            ALL_ENTRY_MARKERS,
        ),
        (
            json!({"scope": EVERY_SCOPE, "timeline": "incident:A"}),
            &[Read, ReadTokenAccount],
            &["@globex", "-elsewhere"],
        ),
        (json!({"scope": "publish admin erase", "timeline": "incident:A"}), &[], ALL_ENTRY_MARKERS),
        (json!({"account": "*", "timeline": "incident:A"}), &[Read], &["@globex", "-elsewhere"]),
        (
            json!({"scope": "read publish", "account": "*"}),
            &[Read, ReadWholeAccount, ReadOtherTimelineEntry, ReadStack, Publish],
            // `check_every_route` checks `@globex` separately, for the routes of `acme`.
            &[],
        ),
        (json!({"scope": "admin", "account": "*"}), &[Admin, AdminAnyAccount, AdminStack], ALL_ENTRY_MARKERS),
        (
            json!({"scope": "read admin"}),
            &[Read, ReadWholeAccount, ReadOtherTimelineEntry, ReadTokenAccount, Admin, AdminAnyAccount, Scan],
            &["@globex"],
        ),
        (json!({"scope": "erase"}), &[Erase], ALL_ENTRY_MARKERS),
        (json!({"scope": "erase", "account": "*"}), &[Erase, EraseStack], ALL_ENTRY_MARKERS),
    ];
    let mut cases = Vec::new();
    for (claims, granted_access, forbidden_texts) in valid_cases {
        cases.push(TokenCase {
            name: claims.to_string(),
            token: Some(sign_token(key_path, claims).await),
            granted_access: Some(granted_access),
            forbidden_texts,
        });
    }

    let past_unix_seconds = jiff::Timestamp::now().as_second() - 1;
    let invalid_claims =
        [json!({"exp": past_unix_seconds}), json!({"nbf": 8_000_000_000_u64}), json!({"aud": "billing"})];
    let missing_claims = ["aud", "exp", "jti", "sub", "account", "scope"].map(|claim| json!({claim: null}));
    for claims in invalid_claims.into_iter().chain(missing_claims).chain([json!({"timeline": "incident"})]) {
        cases.push(TokenCase::invalid(&claims, Some(sign_token(key_path, claims.clone()).await)));
    }

    let other_key_directory = tempfile::tempdir().unwrap();
    build_annal_command(&["keygen", "--out"]).args([other_key_directory.path()]).run().await.assert_success();
    let reader_token = sign_token(key_path, json!({})).await;
    let admin_token = sign_token(key_path, json!({"scope": EVERY_SCOPE})).await;
    let reader_signature = reader_token.rsplit('.').next().unwrap();
    let encoded_admin_claims = admin_token.split('.').nth(1).unwrap();
    cases.extend([
        TokenCase::invalid("absent", None),
        TokenCase::invalid("not a JWT", Some("text".to_owned())),
        TokenCase::invalid(
            "signed by an untrusted key",
            Some(sign_token(&other_key_directory.path().join("signing.key"), json!({})).await),
        ),
        TokenCase::invalid(
            "modified claims",
            Some(format!("{}.{reader_signature}", admin_token.rsplit_once('.').unwrap().0)),
        ),
        // The header is {"alg":"none"}.
        TokenCase::invalid("unsigned", Some(format!("eyJhbGciOiJub25lIn0.{encoded_admin_claims}."))),
    ]);
    cases
}

/// Sends every route case with every token. The servers must contain `build_two_account_entries`. Without
/// `forwarder_url`, the forwarder's routes are omitted.
pub async fn check_every_route(
    querier_url: &str,
    gateway_url: &str,
    forwarder_url: Option<&str>,
    token_cases: &[TokenCase],
) {
    wait_until("a fresh stack", async || {
        (ApiClient::new(querier_url).get("/freshz").await.status == 200).then_some(())
    })
    .await;
    for (token_case, route_case) in token_cases
        .iter()
        .flat_map(|token_case| ROUTE_CASES.iter().map(move |route_case| (token_case, route_case)))
    {
        let api_client = ApiClient::new(match (route_case.is_forwarder_route(), forwarder_url) {
            (true, Some(forwarder_url)) => forwarder_url,
            (true, None) => continue,
            _ if route_case.is_gateway_route() => gateway_url,
            _ => querier_url,
        });
        let response = route_case
            .send_request(
                &token_case.token.as_ref().map_or(api_client.clone(), |token| api_client.with_token(token)),
            )
            .await;
        let expected_status = match (route_case.required_access, token_case.granted_access) {
            (Public, _) => route_case.expected_status,
            (_, None) => 401,
            (required_access, Some(granted_access)) if granted_access.contains(&required_access) => {
                route_case.expected_status
            }
            (ReadOtherTimelineEntry, Some(granted_access)) if granted_access.contains(&Read) => 404,
            // A token for all accounts requires the `account` parameter.
            (ReadTokenAccount, Some(granted_access)) if granted_access.contains(&Read) => 400,
            _ => 403,
        };
        let case_description = format!(
            "{} ({}) with the token {}: {:.500}",
            route_case.route,
            route_case.build_path(),
            token_case.name,
            response.body_text
        );
        assert_eq!(response.status, expected_status, "{case_description}");
        if !matches!(route_case.required_access, ReadStack | ReadTokenAccount) {
            assert!(!response.body_text.contains("@globex"), "{case_description}");
        }
        assert_eq!(
            response.header("www-authenticate").is_some(),
            expected_status == 401,
            "{case_description}"
        );
        assert!(
            !token_case
                .forbidden_texts
                .iter()
                .any(|forbidden_text| response.body_text.contains(forbidden_text)),
            "{case_description}"
        );
    }
}
