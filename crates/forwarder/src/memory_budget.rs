//! Bounds the memory of the feed pages that are being delivered.
//!
//! A reservation never waits. When slow destinations have reserved the shared budget, the others continue with pages
//! of up to `UNRESERVED_PAGE_BYTES`.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The page size that every destination may use without a reservation.
pub(crate) const UNRESERVED_PAGE_BYTES: usize = 32 * 1024;
/// The budget for larger pages. A page's encoded request takes up to twice as much again.
const SHARED_BYTES: usize = 24 * 1024 * 1024;

/// The budget that all destinations share, with one permit for each byte.
pub(crate) struct MemoryBudget(Arc<Semaphore>);

/// The memory of one page, which is released on drop.
pub(crate) struct Reservation {
    semaphore: Arc<Semaphore>,
    permits: Vec<OwnedSemaphorePermit>,
    reserved_bytes: usize,
}

impl MemoryBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(SHARED_BYTES)))
    }

    /// Returns the size to aim at for the next page. It is a fraction of the free budget, so that concurrent reads
    /// rarely exceed the budget.
    pub fn get_target_page_bytes(&self) -> usize {
        UNRESERVED_PAGE_BYTES.max(self.0.available_permits() / 4)
    }

    pub fn create_reservation(&self) -> Reservation {
        Reservation { semaphore: self.0.clone(), permits: Vec::new(), reserved_bytes: UNRESERVED_PAGE_BYTES }
    }
}

impl Reservation {
    /// Extends the reservation to `total_bytes`. Returns `false` if the budget is exhausted.
    pub fn try_extend(&mut self, total_bytes: usize) -> bool {
        if total_bytes <= self.reserved_bytes {
            return true;
        }
        let additional_bytes = u32::try_from(total_bytes - self.reserved_bytes).unwrap_or(u32::MAX);
        let Ok(permit) = self.semaphore.clone().try_acquire_many_owned(additional_bytes) else {
            return false;
        };
        self.permits.push(permit);
        self.reserved_bytes = total_bytes;
        true
    }
}
