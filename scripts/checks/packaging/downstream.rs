//! A project that has Annal's crates only as dependencies. `write` prints an entry, and `read` fetches it.

use annal_client::{Client, Query};
use annal_publisher::{KafkaSettings, Reference};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write"] => {
            // librdkafka validates each property, and accepts `ssl` only if it was built with TLS.
            KafkaSettings::new("kafka.invalid:9093")?.with_property("security.protocol", "ssl")?;
            let entry = annal_publisher::entry("acme", "annotate").subject(Reference::new("order", "1"));
            println!("{}", entry.summary("From downstream").to_json());
        }
        ["read", url, token] => {
            let page =
                Client::new([url], token)?.first(&Query::new("acme").timeline("order", "1"), 1).await?;
            println!("{}", page.entries[0].summary.as_deref().unwrap_or_default());
        }
        _ => return Err("expected the arguments `write`, or `read URL TOKEN`".into()),
    }
    Ok(())
}
