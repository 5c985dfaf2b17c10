//! A client for server-sent events.

use reqwest::{Method, Response};
use serde_json::Value;

use crate::harness::ApiClient;

/// An open `text/event-stream` response.
pub struct EventStream {
    response: Response,
    /// Text that has been received, but not yet parsed.
    buffer: String,
    /// The latest event ID, from which another stream can resume.
    pub last_event_id: String,
}

impl EventStream {
    /// Opens the stream at `path`, resuming after `last_event_id` unless that is empty.
    pub async fn open(api_client: &ApiClient, path: &str, last_event_id: &str) -> Self {
        let request = api_client.build_request(Method::GET, path).header("accept", "text/event-stream");
        let response = request.header("last-event-id", last_event_id).send().await.unwrap();
        assert_eq!(response.status().as_u16(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, buffer: String::new(), last_event_id: last_event_id.to_owned() }
    }

    /// Returns the next event's name and data, or `None` if the stream has ended.
    pub async fn read_next_event(&mut self) -> Option<(String, Value)> {
        loop {
            let Some((event_text, remaining_text)) = self.buffer.split_once("\n\n") else {
                self.buffer += str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
                continue;
            };
            let get_field =
                |prefix| event_text.lines().find_map(|line| line.strip_prefix(prefix)).map(str::to_owned);
            let event_id = get_field("id: ");
            let event_name = get_field("event: ");
            let event_data = get_field("data: ");
            self.buffer = remaining_text.to_owned();
            self.last_event_id = event_id.unwrap_or(self.last_event_id.clone());
            if let Some(event_data) = event_data {
                return Some((event_name.unwrap_or_default(), serde_json::from_str(&event_data).unwrap()));
            }
        }
    }

    /// Returns the ID of the entry in the next event.
    pub async fn read_next_entry_id(&mut self) -> Value {
        self.read_next_event().await.unwrap().1["id"].take()
    }
}
