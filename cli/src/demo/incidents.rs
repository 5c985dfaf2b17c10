//! Generates the entries of demo incidents, from trigger to resolution.

use annal_shared::{Outcome, Reference};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::fixtures::{ACCOUNT, EntrySequence, USER_NAMES, generate_id_suffix, get_user};

/// Each row has a service, its team, the incident's title and its resolution.
pub(super) const INCIDENT_TEMPLATES: [[&str; 4]; 6] = [
    ["checkout", "payments", "Checkout error rate is above 5%", "Rolled back the last deploy"],
    ["ledger", "payments", "Ledger replica is 90 seconds behind", "Cancelled a runaway report query"],
    ["search", "discovery", "Search p99 latency is above 2 s", "Added two nodes to the cluster"],
    ["login", "identity", "Sign-ins are failing in eu-west", "Renewed an expired certificate"],
    ["mailer", "messaging", "Outbound mail queue is growing", "Moved to the second provider"],
    ["images", "platform", "Disk is 95% full on the image cache", "Cleared out orphaned uploads"],
];

/// Returns a random incident's reference and entries.
pub(super) fn generate_incident(is_escalated: bool) -> (Reference, EntrySequence) {
    let mut rng = rand::rng();
    let [service, team, title, resolution] =
        *INCIDENT_TEMPLATES.choose(&mut rng).expect("INCIDENT_TEMPLATES is not empty");
    let incident = Reference::new("incident", format!("P{}", generate_id_suffix())).named(title);
    let on_call_index = rng.random_range(0..USER_NAMES.len());
    let [on_call_user, backup_user] = [on_call_index, (on_call_index + 1) % USER_NAMES.len()].map(get_user);
    let monitor = Reference::new("integration", "prometheus").named("Prometheus");
    let escalation_policy = Reference::new("escalation_policy", team).named(format!("{team} on-call"));

    let build_entry = |kind: &str, actor: &Reference, summary: String, details| {
        let entry = annal_publisher::entry(ACCOUNT, kind).subject(incident.clone()).actor(actor.clone());
        entry
            .related(Reference::new("service", service))
            .related(Reference::new("team", team))
            .summary(summary)
            .details(details)
    };
    let build_notification = |(name, user): &(&str, Reference), channel: &str, outcome| {
        build_entry(
            "notify",
            &escalation_policy,
            format!("Notified {name} by {channel}"),
            json!({"channel": {"type": channel}}),
        )
        .related(user.clone())
        .outcome(outcome)
    };
    // The number in each step is its delay in seconds after the previous step.
    let mut incident_steps = vec![
        (
            0,
            build_entry(
                "trigger",
                &monitor,
                format!("Triggered: {title}"),
                json!({"channel": {"type": "api"}, "urgency": "high"}),
            ),
        ),
        (2, build_notification(&on_call_user, "push", Outcome::Success)),
    ];
    if is_escalated {
        incident_steps.extend([
            (120, build_notification(&on_call_user, "phone", Outcome::Failure)),
            (
                180,
                build_entry(
                    "escalate",
                    &escalation_policy,
                    format!("Escalated to {} after no response", backup_user.0),
                    json!({"level": 2}),
                ),
            ),
            (1, build_notification(&backup_user, "sms", Outcome::Success)),
        ]);
    }
    let (name, responder) = if is_escalated { backup_user } else { on_call_user };
    incident_steps.extend([
        (
            rng.random_range(20..110),
            build_entry(
                "acknowledge",
                &responder,
                format!("Acknowledged by {name}"),
                json!({"channel": {"type": "mobile"}}),
            ),
        ),
        (
            rng.random_range(200..900),
            build_entry("annotate", &responder, format!("Note: {resolution}"), json!({"note": resolution})),
        ),
        (
            rng.random_range(60..400),
            build_entry(
                "resolve",
                &responder,
                format!("Resolved by {name}"),
                json!({"channel": {"type": "web"}}),
            ),
        ),
    ]);
    (incident, incident_steps)
}
