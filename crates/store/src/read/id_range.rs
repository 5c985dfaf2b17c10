//! A range of entry IDs with a scan direction.

use annal_shared::{EntryFilter, EntryId, Order};

use crate::storage::Part;

/// A number that sorts IDs in scan order.
pub(super) type SortKey = u128;

/// A non-empty, inclusive range of IDs that is scanned in `order`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct IdRange {
    pub lower_bound: EntryId,
    pub upper_bound: EntryId,
    pub order: Order,
}

impl IdRange {
    /// Returns the IDs from `filter.since` to just before `filter.until` that are between the lowest and the highest
    /// of `filter.ids`. Returns `None` if that range is empty.
    pub fn from_filter(filter: &EntryFilter, order: Order) -> Option<Self> {
        let lower_bound = EntryId::from_parts(filter.since.unwrap_or_default(), 0);
        let upper_bound = match filter.until {
            Some(until) => EntryId::from_u128(EntryId::from_parts(until, 0).as_u128().checked_sub(1)?),
            None => EntryId::MAX,
        };
        let min_id = filter.ids.iter().copied().min().unwrap_or(EntryId::MIN);
        let max_id = filter.ids.iter().copied().max().unwrap_or(EntryId::MAX);
        Self { lower_bound, upper_bound, order }.intersect_with(min_id, max_id)
    }

    fn intersect_with(self, min_id: EntryId, max_id: EntryId) -> Option<Self> {
        let lower_bound = self.lower_bound.max(min_id);
        let upper_bound = self.upper_bound.min(max_id);
        (lower_bound <= upper_bound).then_some(Self { lower_bound, upper_bound, ..self })
    }

    /// Returns the IDs of this range that `part` may have above its floor, or `None` if there are none.
    pub fn narrow_to_part(self, part: &Part) -> Option<Self> {
        self.intersect_with(part.min_id.max(EntryId::from_parts(part.floor, 0)), part.max_id)
    }

    pub fn contains(self, id: EntryId) -> bool {
        (self.lower_bound..=self.upper_bound).contains(&id)
    }

    /// Returns the part of the range that follows `id` in scan order, or `None` if that part is empty.
    pub fn narrow_after(self, id: EntryId) -> Option<Self> {
        let range = match self.order {
            Order::NewestFirst => Self {
                upper_bound: self.upper_bound.min(EntryId::from_u128(id.as_u128().checked_sub(1)?)),
                ..self
            },
            Order::OldestFirst => Self {
                lower_bound: self.lower_bound.max(EntryId::from_u128(id.as_u128().checked_add(1)?)),
                ..self
            },
        };
        (range.lower_bound <= range.upper_bound).then_some(range)
    }

    /// Returns the part of the range from `id` onwards in scan order, or `None` if that part is empty.
    pub fn narrow_from(self, id: EntryId) -> Option<Self> {
        let range = match self.order {
            Order::NewestFirst => Self { upper_bound: self.upper_bound.min(id), ..self },
            Order::OldestFirst => Self { lower_bound: self.lower_bound.max(id), ..self },
        };
        (range.lower_bound <= range.upper_bound).then_some(range)
    }

    /// Returns the first ID of the range in scan order.
    pub fn get_start_id(self) -> EntryId {
        if self.order == Order::NewestFirst { self.upper_bound } else { self.lower_bound }
    }

    /// Returns the ID just before the range in scan order, or `None` if there is no such ID.
    pub fn get_preceding_id(self) -> Option<EntryId> {
        let id_bits = match self.order {
            Order::NewestFirst => self.upper_bound.as_u128().checked_add(1),
            Order::OldestFirst => self.lower_bound.as_u128().checked_sub(1),
        };
        id_bits.map(EntryId::from_u128)
    }

    pub fn get_sort_key(self, id: EntryId) -> SortKey {
        if self.order == Order::NewestFirst { !id.as_u128() } else { id.as_u128() }
    }

    /// The inverse of [`Self::get_sort_key`].
    pub fn decode_sort_key(order: Order, sort_key: SortKey) -> EntryId {
        EntryId::from_u128(if order == Order::NewestFirst { !sort_key } else { sort_key })
    }

    pub fn get_start_key(self) -> SortKey {
        self.get_sort_key(self.get_start_id())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_range(order: Order) -> IdRange {
        IdRange { lower_bound: EntryId::from_u128(10), upper_bound: EntryId::from_u128(20), order }
    }

    fn get_bounds_after(order: Order, id: u128) -> Option<(u128, u128)> {
        let range = create_range(order).narrow_after(EntryId::from_u128(id))?;
        Some((range.lower_bound.as_u128(), range.upper_bound.as_u128()))
    }

    #[test]
    fn narrow_after_excludes_the_id_and_never_widens_the_range() {
        assert_eq!(get_bounds_after(Order::NewestFirst, 15), Some((10, 14)));
        assert_eq!(get_bounds_after(Order::OldestFirst, 15), Some((16, 20)));
        assert_eq!(get_bounds_after(Order::NewestFirst, 99), Some((10, 20)));
        assert_eq!(get_bounds_after(Order::OldestFirst, 1), Some((10, 20)));
    }

    #[test]
    fn narrow_after_returns_none_at_the_end_without_overflow() {
        assert_eq!(get_bounds_after(Order::NewestFirst, 10), None);
        assert_eq!(get_bounds_after(Order::OldestFirst, 20), None);
        assert_eq!(get_bounds_after(Order::NewestFirst, 0), None);
        assert_eq!(get_bounds_after(Order::OldestFirst, u128::MAX), None);
    }
}
