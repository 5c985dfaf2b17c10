//! Two services, each with its own database and outbox, whose entries form one audit trail.
//!
//! Here the coordinator calls the services as functions. In a real system those calls cross a network, and
//! the `OrderContext` is sent in a header.

mod orders;
mod payments;

use std::env;

use annal_publisher::{Entry, Outcome, Reference};
use anyhow::{Context, Result, bail};
use orders::Orders;
use payments::Payments;
use serde_json::{Value, json};

/// The values that every entry of one order shares, in both services.
pub struct OrderContext {
    order_id: String,
    customer_id: String,
    amount_cents: i64,
}

impl OrderContext {
    /// Builds a successful entry with this order's subject, actor and correlation ID.
    fn build_entry(&self, entry_type: &str, details: Value) -> Entry {
        annal_publisher::entry("acme", entry_type)
            .subject(Reference::new("order", &self.order_id))
            .actor(Reference::new("customer", &self.customer_id))
            .correlation_id(format!("order-{}", self.order_id))
            .details(details)
            .outcome(Outcome::Success)
    }

    fn build_amount_details(&self) -> Value {
        json!({"cents": self.amount_cents})
    }
}

/// Whether a service makes its earlier step permanent, or reverses it.
#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Confirm,
    Cancel,
}

/// Runs a saga: a sequence of steps that each commit independently. If a later step fails, a compensating
/// step reverses the earlier one. Returns whether the order was completed.
async fn run_saga(orders: &mut Orders, payments: &mut Payments, context: &OrderContext) -> Result<bool> {
    if !orders.place_order(context).await? {
        return Ok(false);
    }
    let is_paid = payments.charge_customer(context).await?;
    if is_paid {
        orders.complete_order(context).await?
    } else {
        orders.compensate_order(context).await?
    }
    Ok(is_paid)
}

/// Both services reserve their resources. Then both confirm the reservation, or both cancel it.
/// Returns whether the reservation was confirmed.
async fn run_try_confirm_cancel(
    orders: &mut Orders,
    payments: &mut Payments,
    context: &OrderContext,
) -> Result<bool> {
    let is_reserved = orders.try_reservation(context).await? && payments.try_reservation(context).await?;
    if is_reserved {
        orders.confirm_reservation(context).await?;
        payments.confirm_reservation(context).await?;
    } else {
        // Cancelling a reservation that does not exist has no effect.
        orders.cancel_reservation(context).await?;
        payments.cancel_reservation(context).await?;
    }
    Ok(is_reserved)
}

#[tokio::main]
async fn main() -> Result<()> {
    let read_variable = |name| env::var(name).context(name);
    let mut orders = Orders::connect(&read_variable("ORDERS_DATABASE_URL")?).await?;
    let mut payments = Payments::connect(&read_variable("PAYMENTS_DATABASE_URL")?).await?;
    let arguments: Vec<String> = env::args().skip(1).collect();
    let usage = "usage: saga (order | reserve) ORDER CUSTOMER CENTS";
    let [pattern, order_id, customer_id, cents] = &arguments[..] else { bail!(usage) };
    let amount_cents: u32 =
        cents.parse().with_context(|| format!("CENTS is {cents:?}, expected an unsigned 32-bit integer"))?;
    let context = OrderContext {
        order_id: order_id.clone(),
        customer_id: customer_id.clone(),
        amount_cents: amount_cents.into(),
    };
    let is_successful = match pattern.as_str() {
        "order" => run_saga(&mut orders, &mut payments, &context).await?,
        "reserve" => run_try_confirm_cancel(&mut orders, &mut payments, &context).await?,
        _ => bail!(usage),
    };
    println!("order-{order_id} {}", if is_successful { "succeeded" } else { "failed" });
    Ok(())
}
