//! The entry point of the gateway, which publishes HTTP requests to the log.

fn main() -> std::process::ExitCode {
    annal_gateway::run_gateway()
}
