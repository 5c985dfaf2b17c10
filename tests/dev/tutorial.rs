//! Runs the commands of docs/tutorial.md on a terminal, and compares their output with the page.

use super::DevServer;
use crate::harness::{ENTRIES_PATH, Program, get_executable_directory};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
/// In the page's output, this character matches any text within one line.
const WILDCARD: char = '…';
/// The script prints this marker after each step, to separate the steps' output.
const STEP_SEPARATOR: &str = "<end of step>";

/// An `sh` block of the page, and the `text` block that follows it. Without a `text` block, the step must print nothing.
struct TutorialStep {
    commands: &'static str,
    expected_output: &'static str,
}

fn parse_steps(page_markdown: &'static str) -> Vec<TutorialStep> {
    let mut tutorial_steps = Vec::new();
    for code_block in page_markdown.split("```").skip(1).step_by(2) {
        match code_block.split_once('\n').unwrap() {
            ("sh", commands) => tutorial_steps.push(TutorialStep { commands, expected_output: "" }),
            ("text", step_output) => tutorial_steps.last_mut().unwrap().expected_output = step_output,
            (language, _) => panic!("a block's language is `{language}`, expected `sh` or `text`"),
        }
    }
    tutorial_steps
}

fn matches_line(pattern: &str, line: &str) -> bool {
    let Some((prefix, remaining_pattern)) = pattern.split_once(WILDCARD) else { return pattern == line };
    let Some(remainder) = line.strip_prefix(prefix) else { return false };
    let mut suffixes = (1..=remainder.len()).filter_map(|index| remainder.get(index..));
    suffixes.any(|suffix| matches_line(remaining_pattern, suffix))
}

/// Returns whether `step_output` matches `pattern` line by line. Consecutive whitespace counts as one space, because
/// a table's padding depends on the wildcards' values.
fn matches_output(pattern: &str, step_output: &str) -> bool {
    let normalize_line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let [patterns, lines] = [pattern, step_output]
        .map(|output_text| Vec::from_iter(output_text.trim().lines().map(normalize_line)));
    patterns.len() == lines.len()
        && patterns.iter().zip(&lines).all(|(pattern, line)| matches_line(pattern, line))
}

/// Runs `tutorial_steps` in one shell, so that the steps share variables. Returns each step's standard output and
/// standard error.
async fn run_steps(dev_server: &DevServer, tutorial_steps: &[TutorialStep]) -> Vec<String> {
    let script: String = tutorial_steps
        .iter()
        .map(|tutorial_step| format!("{}echo '{STEP_SEPARATOR}'\n", tutorial_step.commands))
        .collect();
    dev_server.write_file("tutorial.sh", script);
    let search_path = format!("{}:{}", get_executable_directory().display(), std::env::var("PATH").unwrap());
    // `script` provides the terminal, and `TERM=dumb` disables progress bars.
    let script_command = Program::new("script")
        .args(["-qec", "stty cols 200; bash -euo pipefail tutorial.sh", "/dev/null"])
        .env("TERM", "dumb")
        .env("PATH", search_path)
        .current_dir(&dev_server.working_directory);
    script_command.run().await.assert_success().split(STEP_SEPARATOR).map(str::to_owned).collect()
}

#[tokio::test]
async fn tutorial_commands_print_the_output_that_the_page_shows() {
    let tutorial_steps = parse_steps(TUTORIAL);
    let (server_step, client_steps) = tutorial_steps.split_first().unwrap();
    // `DevServer` runs this command in a temporary directory, on an ephemeral port.
    assert_eq!(server_step.commands, "annal dev\n");
    let dev_server = DevServer::start().await;
    let banner = dev_server.server.read_stdout();
    let url = std::fs::read_to_string(dev_server.get_data_directory().join("url")).unwrap();
    let mut step_outputs = vec![banner.lines().next().unwrap().to_owned()];
    step_outputs.extend(run_steps(&dev_server, client_steps).await);

    assert_eq!(
        step_outputs.len(),
        tutorial_steps.len() + 1,
        "expected one output for each step, and the text after the last separator, got {step_outputs:#?}"
    );
    for (TutorialStep { commands, expected_output }, step_output) in tutorial_steps.iter().zip(&step_outputs)
    {
        let step_output = step_output.replace(&url, "http://127.0.0.1:8080");
        assert!(
            matches_output(expected_output, &step_output),
            "{commands}printed:\n{step_output}\nexpected:\n{expected_output}"
        );
    }

    let viewer_link = step_outputs.iter().find_map(|step_output| step_output.split_once("/ui#token="));
    let viewer_client = dev_server.api_client.with_token(viewer_link.unwrap().1.trim());
    viewer_client.get(ENTRIES_PATH).await.assert_status(200);
    assert!(viewer_client.get("/ui").await.assert_status(200).body_text.contains("<html"));
}

#[test]
fn wildcard_matches_only_non_empty_text_within_one_line() {
    assert!(matches_output("id … ok\n", "\r\nid 01J ok  \r\n"));
    for step_output in ["id  ok", "id 01J failed", "id 01J\n ok", "id 01J ok\nmore", ""] {
        assert!(!matches_output("id … ok\n", step_output), "{step_output:?}");
    }
}
