//! Values that are loaded from files, and reloaded without a restart.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::RwLock;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// A shared value that a background thread reloads until the last clone is dropped.
pub struct Reloadable<T>(Arc<RwLock<Arc<T>>>);

impl<T> Clone for Reloadable<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: PartialEq + Send + Sync + 'static> Reloadable<T> {
    /// Calls `load_value` now and every `RELOAD_INTERVAL`. A later failure retains the last valid value, because
    /// related files are not replaced atomically. `description` names the value in log messages.
    pub fn load_and_watch_files(
        description: &'static str,
        load_value: impl Fn() -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let value = Arc::new(RwLock::new(Arc::new(load_value()?)));
        let weak_value = Arc::downgrade(&value);
        crate::tasks::spawn_supervised_thread("file reloader", move || {
            loop {
                std::thread::sleep(RELOAD_INTERVAL);
                let Some(value) = weak_value.upgrade().map(Self) else { return };
                match load_value() {
                    Ok(new_value) if new_value == *value.get_current_value() => {}
                    Ok(new_value) => {
                        *value.0.write() = Arc::new(new_value);
                        tracing::info!("reloaded the {description}");
                    }
                    Err(error) => {
                        tracing::error!(
                            error = format!("{error:#}"),
                            "cannot reload the {description}; retaining the previous version"
                        )
                    }
                }
            }
        });
        Ok(Self(value))
    }

    pub fn get_current_value(&self) -> Arc<T> {
        self.0.read().clone()
    }
}
