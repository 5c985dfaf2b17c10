//! Reads and follows the feed (G10).

use std::time::Duration;

use async_stream::stream;
use backon::{BackoffBuilder, ConstantBuilder};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use crate::attempt::read_json;
use crate::query::Request;
use crate::{Answer, Client, Error, Feed, Query, Result, Served};

/// The long-poll duration of `follow`. For this long, an unresponsive region cannot be distinguished from an idle
/// one.
const FOLLOW_LONG_POLL_DURATION: Duration = Duration::from_secs(5);
const MAX_LONG_POLL_DURATION: Duration = Duration::from_secs(60);
/// Delays of 0.7 to 1.4 seconds. The jitter prevents all followers from reconnecting simultaneously after an outage.
const OUTAGE_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(700)).with_jitter().without_max_times();

/// The point at which to start reading the feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    Beginning,
    /// The end of the feed at the time when a region first responds.
    Now,
    /// The `next_cursor` of an earlier page, from any region.
    Cursor(String),
}

impl Client {
    /// Reads one page of the feed. If there are no new entries, the server waits for up to `max_wait`, truncated to
    /// whole seconds and capped at 60, which does not count towards the deadline. The page has gaps only if no fresh
    /// region returned one without gaps.
    pub async fn feed(
        &self,
        query: &Query,
        feed_start: &Start,
        max_wait: Duration,
    ) -> Result<Answer<Feed<Served>>> {
        let cursor = match feed_start {
            Start::Beginning => None,
            Start::Now => Some("now"),
            Start::Cursor(cursor) => Some(cursor.as_str()),
        };
        let long_poll_duration = Duration::from_secs(max_wait.min(MAX_LONG_POLL_DURATION).as_secs());
        let request = query
            .build_request("feed")
            .with_parameter("cursor", cursor)
            .with_parameter("limit", query.page_size)
            .with_parameter("order", query.order)
            .with_parameter("wait", (!long_poll_duration.is_zero()).then_some(long_poll_duration.as_secs()));
        self.send_with_failover(
            &Request { long_poll_duration, ..request },
            read_json,
            |page: &Feed<Served>| page.gaps.is_empty(),
        )
        .await
    }

    /// Returns an endless stream of the feed's pages. Store each page's `next_cursor` after processing the page,
    /// even if it is empty.
    ///
    /// After [`Error::Unavailable`] the stream resumes from the same cursor. After any other error, it ends.
    pub fn follow(
        &self,
        query: &Query,
        mut feed_start: Start,
    ) -> BoxStream<'static, Result<Answer<Feed<Served>>>> {
        let client = self.clone();
        let query = query.clone();
        let pages = stream! {
            // The first request does not long-poll: if it were interrupted, `Now` would be evaluated again later and
            // skip entries.
            let mut max_wait = Duration::ZERO;
            let mut retry_delays = OUTAGE_BACKOFF.build();
            loop {
                match client.feed(&query, &feed_start, max_wait).await {
                    Ok(page) => {
                        feed_start = Start::Cursor(page.next_cursor.clone());
                        max_wait = if page.caught_up { FOLLOW_LONG_POLL_DURATION } else { Duration::ZERO };
                        yield Ok(page);
                    }
                    Err(error @ Error::Unavailable(_)) => {
                        max_wait = Duration::ZERO;
                        yield Err(error);
                        if let Some(delay) = retry_delays.next() {
                            tokio::time::sleep(delay).await;
                        }
                    }
                    Err(error) => {
                        yield Err(error);
                        break;
                    }
                }
            }
        };
        pages.boxed()
    }
}
