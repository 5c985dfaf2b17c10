//! `annal export` with Parquet: redirected output and terminals.

use crate::dev::DevServer;
use crate::harness::*;

/// Builds a command that runs `shell_command` on a terminal, which `script` provides. `$ANNAL` is the executable.
fn build_terminal_command(dev_server: &DevServer, shell_command: &str) -> Program {
    let script = Program::new("script").args(["-qec", shell_command, "/dev/null"]);
    script.env("ANNAL", get_executable_path("annal")).current_dir(&dev_server.working_directory)
}

#[tokio::test]
async fn parquet_is_written_to_redirected_output_but_never_to_a_terminal() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..3)).await;
    // `PAR1` is the magic number at the start and the end of a Parquet file.
    let export_command = "\"$ANNAL\" export --account acme --format parquet";
    for output_option in ["", "--output -", "--output /dev/stdout"] {
        let export = build_terminal_command(&dev_server, &format!("{export_command} {output_option}"));
        let export_output = export.run().await;
        assert!(!export_output.stdout.contains("PAR1"), "{export_output:?}");
        export_output.assert_output(1, &["not written to a terminal", "--output FILE.parquet"]);
    }

    build_terminal_command(&dev_server, &format!("{export_command} > redirected"))
        .run()
        .await
        .assert_success();
    let file_bytes = std::fs::read(dev_server.working_directory.path().join("redirected")).unwrap();
    assert!(file_bytes.starts_with(b"PAR1") && file_bytes.ends_with(b"PAR1"), "{file_bytes:?}");

    let export_with_bom = dev_server.build_annal_command("export --account acme --bom -o entries.parquet");
    export_with_bom.run().await.assert_output(1, &["--bom applies only to CSV"]);
    dev_server.assert_bad_requests("export", &["bom=true&format=parquet"]).await;
}
