//! The entry point of the creator, which applies the log to a stack's database.

fn main() -> std::process::ExitCode {
    annal_creator::run_creator()
}
