//! Seeded alterations of a database, each of which the check of the trees must report.

use annal_store::proof::{CheckCursor, CheckStep, TreeCheck};
use annal_store::{Connection, ConnectionProfile, TransactionMode};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use strum::VariantArray;

use super::alterations::{Alteration, StoredRows, apply_alteration};
use super::*;

const SEED_COUNT: u64 = 3;

/// Returns the account of each tree that the check reports.
async fn list_altered_accounts(connection: &mut Connection) -> Vec<String> {
    let mut check = TreeCheck::new(CheckCursor::START);
    let mut accounts = Vec::new();
    loop {
        match check.run_step(connection).await.unwrap() {
            CheckStep::Altered(_, mismatch) | CheckStep::Corrupt(_, mismatch) => {
                accounts.push(mismatch.account)
            }
            CheckStep::Complete => return accounts,
            _ => {}
        }
    }
}

/// Applies each alteration in a transaction that is rolled back.
async fn assert_alterations_are_reported(database: annal_store::Database) {
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    assert_eq!(list_altered_accounts(&mut connection).await, [""; 0]);
    for rng_seed in 0..SEED_COUNT {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed);
        for &alteration in Alteration::VARIANTS {
            let mut transaction = connection.begin_transaction(TransactionMode::Write).await.unwrap();
            apply_alteration(&mut transaction, alteration, rng).await;
            let mut accounts = list_altered_accounts(&mut transaction).await;
            accounts.dedup();
            assert_eq!(accounts, ["acme"], "{alteration:?} with seed {rng_seed}");
            transaction.rollback().await.unwrap();
        }
    }
    // Rebuilding the segments alone is no alteration.
    StoredRows::load(&mut connection).await.store(&mut connection).await;
    assert_eq!(list_altered_accounts(&mut connection).await, [""; 0]);
}

#[tokio::test]
async fn g14_every_alteration_of_an_sqlite_database_is_reported() {
    let dev_server = start_populated_dev_server().await;
    let database_path = dev_server.get_data_directory().join("annal.db");
    dev_server.server.stop().await;
    assert_alterations_are_reported(annal_store::Database::from_sqlite_path(&database_path)).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_every_alteration_of_a_postgres_database_is_reported() {
    let log = TestLog::with_proofs(2).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator(&log);
    populate_stack(&log, &stack).await;
    creator.stop().await;
    stack.build_annal_command(&log, &["compact"]).run().await.assert_success();
    assert_alterations_are_reported(annal_store::Database::from_postgres_url(&stack.database.url).unwrap())
        .await;
}
