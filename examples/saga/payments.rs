//! The payment service. Each step changes its tables and writes its entry in one transaction.

use annal_publisher::{Outbox, Outcome};
use anyhow::Result;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::{Decision, OrderContext};

/// The payment service's database connection, and the outbox table in that database.
pub struct Payments {
    database: PgConnection,
    outbox: Outbox,
}

impl Payments {
    pub async fn connect(database_url: &str) -> Result<Self> {
        Ok(Self { database: PgConnection::connect(database_url).await?, outbox: Outbox::new() })
    }

    pub async fn charge_customer(&mut self, context: &OrderContext) -> Result<bool> {
        self.debit_balance(context, "charged", "payment.charged").await
    }

    pub async fn try_reservation(&mut self, context: &OrderContext) -> Result<bool> {
        self.debit_balance(context, "held", "payment.held").await
    }

    pub async fn confirm_reservation(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_reservation(context, Decision::Confirm, "payment.confirmed").await
    }

    pub async fn cancel_reservation(&mut self, context: &OrderContext) -> Result<()> {
        self.finalize_reservation(context, Decision::Cancel, "payment.released").await
    }

    /// Debits the customer and inserts the payment in `state`. Returns false if the balance is too low.
    /// A declined payment also commits: it changes no balance, but its entry belongs in the audit trail.
    async fn debit_balance(&mut self, context: &OrderContext, state: &str, entry_type: &str) -> Result<bool> {
        let mut transaction = self.database.begin().await?;
        let debit_query =
            sqlx::query("UPDATE balances SET cents = cents - $2 WHERE customer = $1 AND cents >= $2");
        let debit_query = debit_query.bind(&context.customer_id).bind(context.amount_cents);
        let has_funds = debit_query.execute(&mut *transaction).await?.rows_affected() == 1;
        let entry = if has_funds {
            let insert_query =
                sqlx::query("INSERT INTO payments VALUES ($1, $2)").bind(&context.order_id).bind(state);
            insert_query.execute(&mut *transaction).await?;
            context.build_entry(entry_type, context.build_amount_details())
        } else {
            context
                .build_entry("payment.declined", json!({"reason": "insufficient funds"}))
                .outcome(Outcome::Failure)
        };
        self.outbox.write(&mut transaction, entry).await?;
        transaction.commit().await?;
        Ok(has_funds)
    }

    /// Marks a reserved payment as charged, or releases it and refunds the customer.
    /// The call is idempotent: a repeated call updates no row, and so writes no second entry.
    async fn finalize_reservation(
        &mut self,
        context: &OrderContext,
        decision: Decision,
        entry_type: &str,
    ) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let update_query =
            sqlx::query("UPDATE payments SET state = $2 WHERE order_id = $1 AND state = 'held'");
        let new_state = if decision == Decision::Confirm { "charged" } else { "released" };
        let update_query = update_query.bind(&context.order_id).bind(new_state);
        if update_query.execute(&mut *transaction).await?.rows_affected() == 1 {
            if decision == Decision::Cancel {
                let refund_query = sqlx::query("UPDATE balances SET cents = cents + $2 WHERE customer = $1");
                refund_query
                    .bind(&context.customer_id)
                    .bind(context.amount_cents)
                    .execute(&mut *transaction)
                    .await?;
            }
            self.outbox
                .write(&mut transaction, context.build_entry(entry_type, context.build_amount_details()))
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
