//! This process's copy of the shared state, and the notification of its changes.

use annal_shared::Time;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use super::view::StateView;

/// A [`StateView`] that a backend updates.
#[derive(Default)]
pub(crate) struct StateReplica {
    view: RwLock<StateView>,
    change_sender: watch::Sender<()>,
}

impl StateReplica {
    pub fn read_view(&self) -> RwLockReadGuard<'_, StateView> {
        self.view.read()
    }

    /// Returns a receiver that signals each change to a destination's configuration.
    pub fn subscribe_to_changes(&self) -> watch::Receiver<()> {
        self.change_sender.subscribe()
    }

    pub(super) fn apply_record(&self, key: &str, value: Option<&[u8]>, written_at: Time) {
        let has_changed = self.view.write().apply_record(key, value, written_at);
        if has_changed {
            self.change_sender.send_replace(());
        }
    }

    pub(super) fn replace_view(&self, view: StateView) {
        *self.view.write() = view;
        self.change_sender.send_replace(());
    }
}
