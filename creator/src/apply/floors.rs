//! Stores the floors that the retention state has computed.

use std::collections::BTreeMap;

use annal_shared::Time;
use annal_shared::retention::AccountFloors;
use annal_store::rows::AccountKey;
use annal_store::{Result, Row};

use super::BatchTransaction;
use crate::patching::mark_segments_below_floors;

impl BatchTransaction<'_> {
    /// Stores the new floors of each account, and starts the deletion below each deletion floor that has increased. A
    /// floor for all accounts changes only `*` and the independent accounts.
    pub async fn store_floors(&mut self, floors_by_name: &BTreeMap<String, AccountFloors>) -> Result<()> {
        let floors: Vec<(AccountKey, AccountFloors)> =
            floors_by_name.iter().map(|(name, floors)| (self.accounts.get_key(name), *floors)).collect();
        let encode_deletion_floors = || {
            let deleting_accounts = floors.iter().filter(|(_, floors)| floors.deletion_floor > Time::EPOCH);
            deleting_accounts
                .map(|&(account, floors)| [floors.deletion_floor.into(), account.into()])
                .collect()
        };
        // SQLite needs `WHERE true` to parse `ON CONFLICT` after a `SELECT`.
        let insert_floors = "INSERT INTO floors SELECT * FROM input_rows WHERE true ON CONFLICT DO NOTHING";
        self.connection
            .execute_with_rows(["floor_at", "account"], encode_deletion_floors(), insert_floors)
            .await?;
        // `sweeping` is the stored name of the flag that marks an account whose rejected records await deletion.
        let raise_floors = "UPDATE accounts SET floor_at = new_floor, sweeping = true FROM input_rows \
            WHERE key = account_key AND floor_at < new_floor RETURNING key, floor_at";
        let raised_rows = self
            .connection
            .fetch_with_rows(["new_floor", "account_key"], encode_deletion_floors(), raise_floors)
            .await?;

        // A stored `floor_at` can exceed the computed one if a creator of version 1 has ignored a hold.
        let update_hiding_floors = "UPDATE accounts SET inherits_floors = (is_independent = 0), \
            hidden_before = CASE WHEN new_floor > floor_at THEN new_floor ELSE floor_at END \
            FROM input_rows WHERE key = account_key";
        let rows = floors.iter().map(|&(account, floors)| {
            [account.into(), floors.hiding_floor.into(), i32::from(floors.is_independent).into()]
        });
        let columns = ["account_key", "new_floor", "is_independent"];
        self.connection.execute_with_rows(columns, rows.collect(), update_hiding_floors).await?;

        let decode_floor = |row: &Row| row.decode().map(|RaisedFloorRow { account, floor }| (account, floor));
        let raised_floors: Vec<_> = raised_rows.iter().map(decode_floor).collect::<Result<_>>()?;
        mark_segments_below_floors(self.connection, &raised_floors).await
    }
}

annal_store::define_row! {
    /// An account, and its new deletion floor.
    struct RaisedFloorRow {
        account: AccountKey,
        floor: Time,
    }
}
