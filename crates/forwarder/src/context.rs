//! The state that the routes and the workers share.

use annal_destinations::{AddressPolicy, GuardedClient, Sender};
use annal_shared::EntryId;
use annal_shared::destination_settings::DestinationSecrets;

use crate::change_log::ChangeLog;
use crate::cipher::SecretCipher;
use crate::cluster::{Membership, Owners};
use crate::feed::FeedClient;
use crate::memory_budget::MemoryBudget;
use crate::state::{Configuration, StateStore};

/// How a forwarder determines which destinations it owns.
pub(crate) enum Deployment {
    /// The only forwarder, in `annal dev`.
    Embedded {
        stack: String,
    },
    Cluster(Membership),
}

/// The services of one forwarder.
pub(crate) struct ForwarderContext {
    pub deployment: Deployment,
    pub state: StateStore,
    pub feed: FeedClient,
    pub change_log: ChangeLog,
    pub cipher: SecretCipher,
    pub address_policy: AddressPolicy,
    pub guarded_client: GuardedClient,
    pub memory_budget: MemoryBudget,
}

impl ForwarderContext {
    pub fn get_forwarder_id(&self) -> EntryId {
        match &self.deployment {
            Deployment::Embedded { .. } => EntryId::MIN,
            Deployment::Cluster(membership) => membership.settings.forwarder_id,
        }
    }

    /// Returns the forwarders that deliver, or `None` if no forwarder is known to.
    pub fn get_owners(&self) -> Option<Owners> {
        match &self.deployment {
            Deployment::Embedded { stack } => {
                Some(Owners { stack: stack.clone(), forwarder_ids: vec![self.get_forwarder_id()] })
            }
            Deployment::Cluster(membership) => membership.get_owners(&self.state),
        }
    }

    /// Decrypts the secrets of `configuration`. The error is a message for the tenant.
    pub fn decrypt_secrets(&self, configuration: &Configuration) -> Result<DestinationSecrets, String> {
        self.cipher.decrypt_secrets(&configuration.definition, &configuration.secrets.ciphertext).ok_or_else(|| {
            "the forwarder lacks the key that encrypts this destination's secrets; contact the operator, or rotate the \
             secrets"
                .to_owned()
        })
    }

    /// Creates the sender of `configuration`. The error is a message for the tenant.
    pub fn create_sender(&self, configuration: &Configuration) -> Result<Sender, String> {
        let definition = &configuration.definition;
        let secrets = self.decrypt_secrets(configuration)?;
        let destination_id = definition.id.to_string();
        Sender::new(
            &self.guarded_client,
            &definition.account,
            &destination_id,
            &definition.settings,
            &secrets,
        )
        .map_err(|error| error.to_string())
    }
}
