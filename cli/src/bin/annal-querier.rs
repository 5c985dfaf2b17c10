//! The entry point of the querier, which serves reads from a stack's database.

fn main() -> std::process::ExitCode {
    annal_querier::run_querier()
}
