//! Generates holds, releases, cancellations and grace periods (G15), and computes which erasures they let take effect,
//! without the creator's code.

use std::collections::HashSet;

use annal_shared::{EntryId, Time};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::records::{ACCOUNTS, GeneratedLog, ParsedRecord, add_millis_to_start_time};

/// The index in `PARTITIONS` of the only erasure partition that a log with directives uses.
const ERASURE_PARTITION_INDEX: usize = 3;
/// The append time of the final tick, which ends every grace period.
const FINAL_TICK_MILLIS: i64 = 1000;

impl GeneratedLog {
    /// Returns the log of `from_seed` with its erasures in one partition, and with directives and floors between them.
    pub fn with_directives(rng_seed: u64) -> Self {
        let mut log = Self::from_seed(rng_seed);
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed);
        let original_records: Vec<_> =
            log.0[ERASURE_PARTITION_INDEX..].iter_mut().flat_map(std::mem::take).collect();
        let mut hold_keys = Vec::new();
        let mut floor_keys = Vec::new();
        let mut elapsed_millis = 7;
        for original_record in original_records {
            for _ in 0..rng.random_range(1..4) {
                elapsed_millis += 1;
                let id = EntryId::new_notice(add_millis_to_start_time(elapsed_millis), 0);
                let account = *ACCOUNTS.choose(rng).unwrap();
                let start_millis = rng.random_range(0..5);
                let (account, request) = match rng.random_range(0..10) {
                    0..2 => {
                        hold_keys.push((account, id));
                        let since = add_millis_to_start_time(start_millis);
                        let until = add_millis_to_start_time(start_millis + 2);
                        let ranges =
                            [json!({}), json!({"since": since}), json!({"since": since, "until": until})];
                        (account, json!({"directive": {"place_hold": ranges.choose(rng)}}))
                    }
                    2..4 if let Some(&(account, id)) = hold_keys.choose(rng) => {
                        (account, json!({"directive": {"release_hold": {"id": id}}}))
                    }
                    4..7 if let Some(&(account, id)) = floor_keys.last() => {
                        (account, json!({"directive": {"cancel_floor": {"id": id}}}))
                    }
                    7 => ("*", json!({"directive": {"tick": {}}})),
                    _ => {
                        let account = *[account, "*"].choose(rng).unwrap();
                        floor_keys.push((account, id));
                        let grace = format!("{}ms", rng.random_range(1..8));
                        (
                            account,
                            json!({"before": add_millis_to_start_time(start_millis + 1), "grace": grace}),
                        )
                    }
                };
                log.append_erasure(elapsed_millis, account, request);
            }
            log.append_record(ERASURE_PARTITION_INDEX, elapsed_millis, original_record.parsed_record);
        }
        log.append_erasure(FINAL_TICK_MILLIS, "*", json!({"directive": {"tick": {}}}));
        log
    }

    fn append_erasure(&mut self, elapsed_millis: i64, account: &'static str, mut request: Value) {
        request["reason"] = "why".into();
        let id = EntryId::new_notice(add_millis_to_start_time(elapsed_millis), 0);
        self.append_record(
            ERASURE_PARTITION_INDEX,
            elapsed_millis,
            ParsedRecord::Erasure { account, id, request },
        );
    }
}

/// A hold that has not been released.
struct ModelHold {
    account: &'static str,
    id: EntryId,
    range_millis: std::ops::Range<i64>,
}

/// A floor that can still be cancelled.
struct ModelFloor {
    account: &'static str,
    id: EntryId,
    before_millis: i64,
    grace_millis: i64,
    /// `i64::MIN` once the grace period has ended.
    grace_end_millis: i64,
}

/// Returns the requests that have taken effect in `account_name` at the end of `log`, including one for its floor.
pub fn list_effective_requests(log: &GeneratedLog, account_name: &str) -> Vec<Value> {
    let mut holds: Vec<ModelHold> = Vec::new();
    let mut floors: Vec<ModelFloor> = Vec::new();
    let mut waiting_requests: Vec<(&str, Value)> = Vec::new();
    let mut effective_requests = Vec::new();
    let mut applied_ids = HashSet::new();
    let mut deleted_millis: i64 = 0;
    let mut has_had_hold = false;
    for record in log.0.iter().flatten() {
        let ParsedRecord::Erasure { account, id, request } = &record.parsed_record else { continue };
        if !applied_ids.insert(*id) {
            continue;
        }
        let now_millis = record.received_at.millis();
        let get_limit = |holds: &[ModelHold]| {
            let limiting_holds = holds
                .iter()
                .filter(|hold| hold.account == account_name && hold.range_millis.end > deleted_millis);
            limiting_holds.map(|hold| hold.range_millis.start).min().unwrap_or(i64::MAX)
        };
        let previous_limit = get_limit(&holds);
        let is_applicable = [account_name, "*"].contains(account);
        let directive = &request["directive"];
        if let Some(range) = directive.get("place_hold") {
            let range_millis =
                parse_millis(&range["since"]).unwrap_or(0)..parse_millis(&range["until"]).unwrap_or(i64::MAX);
            holds.push(ModelHold { account, id: *id, range_millis });
            has_had_hold |= is_applicable;
        } else if is_applicable && let Some(before_millis) = parse_millis(&request["before"]) {
            let grace_millis =
                request["grace"].as_str().map_or(0, |grace| grace.trim_end_matches("ms").parse().unwrap());
            floors.push(ModelFloor {
                account,
                id: *id,
                before_millis,
                grace_millis,
                grace_end_millis: now_millis + grace_millis,
            });
        } else if is_applicable && let Some(ids) = request["ids"].as_array() {
            waiting_requests
                .extend(ids.iter().map(|id| (*account, json!({"ids": [id], "all": request["all"]}))));
        } else if let Some(targets) = request["targets"].as_array() {
            // A value redaction of `*` applies only to the rejects without an account.
            let own_targets = targets.iter().filter(|_| *account == account_name);
            waiting_requests.extend(own_targets.map(|target| (*account, json!({"target": target}))));
        } else if is_applicable && directive.is_null() {
            waiting_requests.push((*account, request.clone()));
        }
        holds.retain(|hold| json!(hold.id) != directive["release_hold"]["id"]);
        floors.retain(|floor| json!(floor.id) != directive["cancel_floor"]["id"]);

        let limit = get_limit(&holds);
        for floor in &mut floors {
            if limit > previous_limit && floor.before_millis > previous_limit {
                floor.grace_end_millis = floor.grace_end_millis.max(now_millis + floor.grace_millis);
            }
            // An account's own records end the grace period of a floor of `*` only once it has had a hold.
            let can_end_grace =
                *account == "*" || *account == floor.account || (is_applicable && has_had_hold);
            if can_end_grace && floor.grace_end_millis <= now_millis {
                floor.grace_end_millis = i64::MIN;
                deleted_millis = deleted_millis.max(floor.before_millis.min(limit));
            }
        }
        floors.retain(|floor| floor.grace_end_millis > i64::MIN || floor.before_millis > deleted_millis);
        let is_effective = |(account, request): &mut (&str, Value)| {
            let id_millis = request["ids"][0]
                .as_str()
                .or(request["target"]["id"].as_str())
                .map(|id| id.parse::<EntryId>().unwrap().time().millis());
            !holds.iter().any(|hold| {
                ["*", hold.account].contains(account)
                    && id_millis.is_none_or(|millis| hold.range_millis.contains(&millis))
            })
        };
        effective_requests.extend(waiting_requests.extract_if(.., is_effective).map(|(_, request)| request));
    }
    effective_requests.push(json!({"before": Time::from_millis(deleted_millis)}));
    effective_requests
}

fn parse_millis(time: &Value) -> Option<i64> {
    Some(time.as_str()?.parse::<Time>().unwrap().millis())
}
