//! The entry point of the forwarder, which sends entries to destinations.

fn main() -> std::process::ExitCode {
    annal_forwarder::run_forwarder()
}
