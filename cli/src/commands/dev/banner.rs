//! The startup message of `annal dev`.

use std::path::Path;
use std::time::Duration;

use annal_server::{Grant, Scope, SigningKey};
use annal_shared::Reference;
use anyhow::Result;

use crate::demo;
use crate::http::TOKEN_FILE;

const LINK_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

/// Describes how to open the viewer. Output is copied to logs and screenshots, so the token in a link can only read
/// the demo account.
pub fn format_viewer_hint(url: &str, data_directory: &Path, demo_key: Option<&SigningKey>) -> Result<String> {
    let Some(signing_key) = demo_key else {
        return Ok(format!(
            "The viewer is at {url}/ui and accepts the token in {}",
            data_directory.join(TOKEN_FILE).display()
        ));
    };
    let grant = Grant {
        holder: "demo".to_owned(),
        account: demo::ACCOUNT.to_owned(),
        scopes: vec![Scope::Read],
        timeline: None,
    };
    let token = signing_key.issue_token(&grant, LINK_LIFETIME)?;
    Ok(format!("Open the viewer (this link reads the demo for 12 hours):\n{url}/ui#token={token}"))
}

/// Formats the startup message. Its commands use absolute paths, so they work in any terminal and directory.
pub fn format_banner(
    url: &str,
    data_directory: &Path,
    viewer_hint: &str,
    incident: Option<Reference>,
) -> String {
    let executable_path = quote_path(&std::env::current_exe().unwrap_or_else(|_| "annal".into()));
    let quoted_data_directory = quote_path(data_directory);
    let token_path = quote_path(&data_directory.join(TOKEN_FILE));
    let account = demo::ACCOUNT;
    let curl_command = format!("curl -sS -H \"Authorization: Bearer $(cat {token_path})\"");
    let incident_id = incident.map_or("P1".to_owned(), |incident| incident.id);
    let entry_json = format!(
        r#"{{"account":"{account}","type":"annotate","subject":{{"type":"incident","id":"{incident_id}"}},"summary":"Hello, Annal"}}"#
    );
    format!(
        "Annal is serving on {url}, with its data in {}. Ctrl-C stops it.\n\n\
         {viewer_hint}\n\n\
         In another terminal, publish an entry:\n  {curl_command} {url}/v1/entries -d '{entry_json}'\n\n\
         Read the incident's timeline:\n  {executable_path} timeline incident:{incident_id} --account {account} --data {quoted_data_directory}\n\n\
         Or over HTTP:\n  {curl_command} {url}/v1/accounts/{account}/timelines/incident/{incident_id}\n",
        data_directory.display()
    )
}

fn quote_path(path: &Path) -> String {
    crate::output::quote_for_shell(&path.to_string_lossy())
}
