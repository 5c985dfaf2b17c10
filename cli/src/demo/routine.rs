//! Generates the demo's routine activity: sign-ins, configuration changes and deployments.

use annal_shared::{Context, Entry, Outcome, Reference, UnknownFields};
use rand::seq::IndexedRandom;
use serde_json::json;

use super::fixtures::{ACCOUNT, EntrySequence, USER_NAMES, generate_id_suffix, get_user};
use super::incidents::INCIDENT_TEMPLATES;

const DEPLOYMENT_FAILURE_PROBABILITY: f64 = 0.2;

/// Returns a sign-in (50%), a configuration change (20%) or a deployment (30%).
pub(super) fn generate_activity() -> EntrySequence {
    match rand::random_range(0..10) {
        0..5 => generate_sign_in(),
        5..7 => generate_config_change(),
        _ => generate_deployment(rand::random_bool(DEPLOYMENT_FAILURE_PROBABILITY)),
    }
}

/// Builds an entry of type `kind` whose actor and context are those of a random user.
fn build_user_entry(kind: &str) -> Entry {
    let user_index = rand::random_range(0..USER_NAMES.len());
    let context = Context {
        ip: Some(format!("203.0.113.{}", 10 + user_index)),
        user_agent: Some("Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0".to_owned()),
        unknown_fields: UnknownFields::default(),
    };
    Entry { context: Some(context), ..annal_publisher::entry(ACCOUNT, kind).actor(get_user(user_index).1) }
}

/// Returns a random service and its team.
fn choose_service() -> (Reference, Reference) {
    let [service, team, ..] =
        *INCIDENT_TEMPLATES.choose(&mut rand::rng()).expect("INCIDENT_TEMPLATES is not empty");
    (Reference::new("service", service), Reference::new("team", team))
}

/// Returns one sign-in entry, whose outcome is a failure with a probability of 15%.
pub(super) fn generate_sign_in() -> EntrySequence {
    let (summary, method, outcome) = if rand::random_bool(0.15) {
        ("Entered an incorrect one-time code", "totp", Outcome::Failure)
    } else {
        ("Signed in with a passkey", "passkey", Outcome::Success)
    };
    vec![(
        0,
        build_user_entry("sign_in").summary(summary).details(json!({"method": method})).outcome(outcome),
    )]
}

/// Returns one `update` entry with a service's settings before and after the change.
pub(super) fn generate_config_change() -> EntrySequence {
    let (service, team) = choose_service();
    let replica_count = rand::random_range(2..6);
    let details = json!({
        "before": {"replicas": replica_count, "timeout": "30s", "tier": "standard"},
        "after": {"replicas": replica_count * 2, "timeout": "10s", "tier": "standard", "autoscale": true},
        "review": format!("https://git.example.com/acme/config/pull/{}", rand::random_range(100..999)),
    });
    let summary = format!("Scaled to {} replicas and shortened the timeout", replica_count * 2);
    vec![(0, build_user_entry("update").subject(service).related(team).summary(summary).details(details))]
}

/// Returns the entries of one deployment, which share a correlation ID.
pub(super) fn generate_deployment(should_fail: bool) -> EntrySequence {
    let (service, team) = choose_service();
    let correlation_id = format!("deploy-{}", generate_id_suffix().to_lowercase());
    let version = format!("v2.{}.{}", rand::random_range(10..40), rand::random_range(0..9));
    let add_deployment_fields = |entry: Entry, summary: String| {
        let entry = entry.subject(service.clone()).related(team.clone()).correlation_id(&correlation_id);
        entry.summary(summary).details(json!({"version": version}))
    };
    let build_pipeline_entry = |kind| {
        annal_publisher::entry(ACCOUNT, kind).actor(Reference::new("integration", "ci").named("Pipeline"))
    };
    // The number in each step is its delay in seconds after the previous step.
    let mut deployment_steps = vec![(
        0,
        add_deployment_fields(build_user_entry("approve"), format!("Approved {version} for production")),
    )];
    let delay_seconds = rand::random_range(90..400);
    if should_fail {
        let failure_summary = format!("The canary of {version} failed its health checks");
        deployment_steps.push((
            delay_seconds,
            add_deployment_fields(build_pipeline_entry("deploy"), failure_summary).outcome(Outcome::Failure),
        ));
        deployment_steps.push((
            20,
            add_deployment_fields(build_pipeline_entry("roll_back"), format!("Rolled back {version}")),
        ));
    } else {
        let success_summary = format!("Deployed {version} to every region");
        deployment_steps.push((
            delay_seconds,
            add_deployment_fields(build_pipeline_entry("deploy"), success_summary).outcome(Outcome::Success),
        ));
    }
    deployment_steps
}
