//! Renders an incident's page, even when Annal is unavailable.
//!
//!     ANNAL_TOKEN=$(cat .annal/token) cargo run --example incident_page -- acme PT4KHLK "$(cat .annal/url)"

use std::time::Duration;

use annal_client::{Client, Error, Query};

const USAGE: &str = "usage: ANNAL_TOKEN=… incident_page ACCOUNT INCIDENT URL…";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [account, incident, region_urls @ ..] = &arguments[..] else { return Err(USAGE.into()) };
    let token = std::env::var("ANNAL_TOKEN").map_err(|_| USAGE)?;
    let client = Client::new(region_urls, &token)?.with_deadline(Duration::from_secs(2));
    print!("{}", render_page(&client, account, incident).await?);
    Ok(())
}

/// Returns the page of `incident` with its 25 newest entries, or with a fallback message if Annal is unavailable.
pub async fn render_page(client: &Client, account: &str, incident: &str) -> Result<String, Error> {
    // The incident itself comes from the product's own database.
    let mut page = format!("Incident {incident}\n");
    match client.first(&Query::new(account).timeline("incident", incident), 25).await {
        Ok(timeline) if timeline.entries.is_empty() => page += "  Nothing has happened yet.\n",
        Ok(timeline) => {
            for entry in &timeline.entries {
                let description = entry.summary.as_ref().unwrap_or(&entry.kind);
                // The text is quoted and escaped, so that an entry cannot inject terminal control sequences.
                page += &format!("  {}  {description:?}\n", entry.created_at());
            }
        }
        Err(Error::Unavailable(cause)) => {
            eprintln!("{cause}");
            page += "  The timeline cannot be shown just now.\n";
        }
        // An invalid token or query is a bug that must be fixed, and a fallback page would hide it.
        Err(error) => return Err(error),
    }
    Ok(page)
}
