//! Prints destinations: as text on a terminal, and as JSON in a pipe.

use annal_server::escape_text;
use annal_shared::destinations::{Destination, DestinationWithSecret};
use anyhow::Result;

use crate::output;

pub fn print_destinations(destinations: &[Destination]) -> Result<()> {
    if !output::is_terminal() {
        return destinations.iter().try_for_each(output::write_json);
    }
    if destinations.is_empty() {
        return output::write_line("No destinations.");
    }
    let rows = destinations.iter().map(|destination| {
        [
            destination.id.to_string(),
            destination.account.clone(),
            destination.settings.kind.to_string(),
            destination.name.clone().unwrap_or_else(|| destination.settings.url.clone()),
            format_state(destination),
            format_lag(destination),
            destination.last_error.as_ref().map(|error| error.message.clone()).unwrap_or_default(),
        ]
    });
    output::write_line(output::format_table(
        ["ID", "ACCOUNT", "KIND", "NAME", "STATE", "LAG", "DETAIL"],
        rows,
    ))
}

pub fn print_destination(destination: &Destination) -> Result<()> {
    if !output::is_terminal() {
        return output::write_json(destination);
    }
    let settings = &destination.settings;
    let fields = [
        ("id", Some(destination.id.to_string())),
        ("account", Some(destination.account.clone())),
        ("name", destination.name.clone()),
        ("kind", Some(settings.kind.to_string())),
        ("url", Some(settings.url.clone())),
        ("format", Some(settings.format.to_string())),
        ("index", settings.index.clone()),
        ("region", settings.region.clone()),
        ("query", destination.query.clone()),
        ("manifests", Some(destination.manifests.to_string())),
        ("state", Some(format_state(destination))),
        ("stack", Some(destination.stack.clone().unwrap_or_else(|| "none".to_owned()))),
        ("lag", Some(format_lag(destination))),
        ("delivered", Some(destination.delivered_count.to_string())),
        ("last delivery", destination.last_delivered_at.map(|time| time.to_string())),
        (
            "last error",
            destination.last_error.as_ref().map(|error| format!("{} {}", error.at, error.message)),
        ),
        ("losses", Some(destination.loss_count.to_string())),
        ("last loss", destination.last_loss.as_ref().map(|loss| format!("{} {}", loss.at, loss.message))),
    ];
    for (label, value) in fields {
        if let Some(value) = value {
            print_field(label, &value)?;
        }
    }
    Ok(())
}

pub fn print_destination_with_secret(response: &DestinationWithSecret) -> Result<()> {
    if !output::is_terminal() {
        return output::write_json(response);
    }
    print_destination(&response.destination)?;
    if let Some(secret) = &response.secret {
        print_field("secret", secret)?;
        output::write_line("\nStore the secret now: it is not shown again.")?;
    }
    Ok(())
}

fn print_field(label: &str, value: &str) -> Result<()> {
    output::write_line(format_args!("{label:<15}{}", escape_text(value)))
}

fn format_state(destination: &Destination) -> String {
    if destination.replaying {
        format!("{}, replaying", destination.state)
    } else {
        destination.state.to_string()
    }
}

fn format_lag(destination: &Destination) -> String {
    format!("{:.0} s", destination.lag_seconds)
}
