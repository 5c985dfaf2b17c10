//! The order service. Each step changes its tables and writes its entries in one transaction.

use annal_publisher::{Outbox, Outcome};
use anyhow::Result;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::{Decision, OrderContext};

/// The order service's database connection, and the outbox table in that database.
pub struct Orders {
    database: PgConnection,
    outbox: Outbox,
}

impl Orders {
    pub async fn connect(database_url: &str) -> Result<Self> {
        Ok(Self { database: PgConnection::connect(database_url).await?, outbox: Outbox::new() })
    }

    pub async fn place_order(&mut self, context: &OrderContext) -> Result<bool> {
        self.decrement_stock(context, "placed", "order.placed").await
    }

    pub async fn complete_order(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_order(context, "placed", Decision::Confirm, "order.completed").await
    }

    /// Cancels a placed order. `order.placed` remains in the audit trail: a compensation is a new entry.
    pub async fn compensate_order(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_order(context, "placed", Decision::Cancel, "order.cancelled").await
    }

    pub async fn try_reservation(&mut self, context: &OrderContext) -> Result<bool> {
        self.decrement_stock(context, "held", "stock.held").await
    }

    pub async fn confirm_reservation(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_order(context, "held", Decision::Confirm, "stock.confirmed").await
    }

    pub async fn cancel_reservation(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_order(context, "held", Decision::Cancel, "stock.released").await
    }

    /// Removes one unit from stock and inserts the order in `state`. Returns false if no unit is in stock.
    async fn decrement_stock(
        &mut self,
        context: &OrderContext,
        state: &str,
        entry_type: &str,
    ) -> Result<bool> {
        let mut transaction = self.database.begin().await?;
        let decrement_query = sqlx::query("UPDATE stock SET units = units - 1 WHERE units > 0");
        let is_in_stock = decrement_query.execute(&mut *transaction).await?.rows_affected() == 1;
        let entry = if is_in_stock {
            let insert_query =
                sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(&context.order_id).bind(state);
            insert_query.execute(&mut *transaction).await?;
            context.build_entry(entry_type, context.build_amount_details())
        } else {
            context.build_entry("order.refused", json!({"reason": "out of stock"})).outcome(Outcome::Failure)
        };
        self.outbox.write(&mut transaction, entry).await?;
        transaction.commit().await?;
        Ok(is_in_stock)
    }

    /// Marks an order in `expected_state` as sold, or cancels it and returns its unit to stock.
    /// The call is idempotent: a repeated call updates no row, and so writes no second entry.
    async fn finalize_order(
        &mut self,
        context: &OrderContext,
        expected_state: &str,
        decision: Decision,
        entry_type: &str,
    ) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let update_query = sqlx::query("UPDATE orders SET state = $3 WHERE id = $1 AND state = $2");
        let new_state = if decision == Decision::Confirm { "sold" } else { "cancelled" };
        let update_query = update_query.bind(&context.order_id).bind(expected_state).bind(new_state);
        if update_query.execute(&mut *transaction).await?.rows_affected() == 1 {
            if decision == Decision::Cancel {
                sqlx::query("UPDATE stock SET units = units + 1").execute(&mut *transaction).await?;
            }
            self.outbox
                .write(&mut transaction, context.build_entry(entry_type, context.build_amount_details()))
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
