//! The forwarder (G16): delivery, its failures, and the routes that manage destinations.

mod delivery;
mod destination;
mod erasures;
mod full;
mod management;
mod receiver;
mod regions;
mod secrets;
