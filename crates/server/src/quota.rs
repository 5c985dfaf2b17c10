//! A fixed capacity that tenants share, so that no tenant can exhaust it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// A capacity that is divided among tenants on demand. A tenant may acquire more only while its usage is below the
/// free capacity. A single tenant therefore gets about half of the capacity, the next about half of the remainder,
/// and so on.
pub struct Quota {
    capacity: usize,
    usage: Mutex<QuotaUsage>,
}

/// The acquired amounts, in the unit of the quota's capacity.
#[derive(Default)]
struct QuotaUsage {
    total_amount: usize,
    amount_by_tenant: HashMap<Arc<str>, usize>,
}

/// Why a [`Quota`] refused an amount. It is exhaustive, so that each server must choose a status code for every
/// variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaError {
    /// The amount is free, but it is reserved for other tenants.
    ShareExceeded,
    /// The amount exceeds the free capacity.
    CapacityExceeded,
}

/// A tenant's part of a [`Quota`], released on drop.
pub struct QuotaPermit {
    quota: Arc<Quota>,
    tenant: Arc<str>,
    reserved_amount: usize,
}

impl Quota {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, usage: Mutex::default() })
    }

    /// Returns a permit for an amount of 0.
    pub fn create_permit(self: &Arc<Self>, tenant: Arc<str>) -> QuotaPermit {
        QuotaPermit { quota: self.clone(), tenant, reserved_amount: 0 }
    }

    pub fn get_used_amount(&self) -> usize {
        self.usage.lock().total_amount
    }
}

impl QuotaPermit {
    pub fn get_amount(&self) -> usize {
        self.reserved_amount
    }

    /// Adds `amount` to this permit. After an error, the permit is unchanged.
    pub fn try_acquire(&mut self, amount: usize) -> Result<(), QuotaError> {
        if amount == 0 {
            return Ok(());
        }
        let mut usage = self.quota.usage.lock();
        let tenant_amount = usage.amount_by_tenant.get(&self.tenant).copied().unwrap_or(0);
        let free_amount = self.quota.capacity - usage.total_amount;
        if amount > free_amount {
            return Err(QuotaError::CapacityExceeded);
        }
        if tenant_amount >= free_amount {
            return Err(QuotaError::ShareExceeded);
        }
        usage.total_amount += amount;
        usage.amount_by_tenant.insert(self.tenant.clone(), tenant_amount + amount);
        self.reserved_amount += amount;
        Ok(())
    }
}

impl Drop for QuotaPermit {
    fn drop(&mut self) {
        let mut usage = self.quota.usage.lock();
        usage.total_amount -= self.reserved_amount;
        if let Some(tenant_amount) = usage.amount_by_tenant.get_mut(&self.tenant) {
            *tenant_amount -= self.reserved_amount;
            if *tenant_amount == 0 {
                usage.amount_by_tenant.remove(&self.tenant);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn try_acquire_reserves_capacity_for_other_tenants() {
        let quota = Quota::new(8);
        let mut first_permit = quota.create_permit("first".into());
        assert_eq!(first_permit.try_acquire(4), Ok(()));
        assert_eq!(first_permit.try_acquire(1), Err(QuotaError::ShareExceeded));

        let mut second_permit = quota.create_permit("second".into());
        assert_eq!(second_permit.try_acquire(5), Err(QuotaError::CapacityExceeded));
        assert_eq!(second_permit.try_acquire(2), Ok(()));
        assert_eq!(quota.get_used_amount(), 6);

        drop(first_permit);
        assert_eq!(quota.get_used_amount(), 2);
    }
}
