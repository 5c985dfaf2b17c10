//! The entry point of the `annal` command.

fn main() -> std::process::ExitCode {
    annal_cli::run_annal()
}
