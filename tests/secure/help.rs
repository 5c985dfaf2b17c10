//! Tests of the examples in `--help`, and of shell completions.

use crate::harness::{Program, build_annal_command};

const PROGRAMS: [&str; 4] = ["annal", "annal-creator", "annal-gateway", "annal-querier"];

/// Returns the names in the `Commands:` section of `help_text`.
fn parse_subcommands(help_text: &str) -> Vec<String> {
    let section =
        help_text.split("\n\n").find_map(|section| section.strip_prefix("Commands:\n")).unwrap_or_default();
    let lines = section.lines().filter(|line| !line.starts_with("   "));
    lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .map(Into::into)
        .collect()
}

#[tokio::test]
async fn every_command_has_an_example_that_uses_only_its_own_options() {
    let mut command_paths = PROGRAMS.map(|name| vec![name.to_owned()]).to_vec();
    let mut errors = Vec::new();
    let mut checked_count = 0;
    while let Some(command_path) = command_paths.pop() {
        let help_text = Program::new(&command_path[0])
            .args(&command_path[1..])
            .args(["--help"])
            .env("COLUMNS", "1000")
            .run()
            .await
            .assert_success();
        let subcommands = parse_subcommands(&help_text);
        if !subcommands.is_empty() {
            command_paths.extend(
                subcommands.into_iter().map(|subcommand| [&command_path[..], &[subcommand]].concat()),
            );
            continue;
        }
        checked_count += 1;
        let command = command_path.join(" ");
        let (options, examples) = help_text.split_once("\nExample").unwrap_or((&help_text, ""));
        let example_arguments: Vec<_> =
            examples.lines().filter_map(|line| Some(line.split_once(&command)?.1)).collect();
        if example_arguments.is_empty() {
            errors.push(format!("`{command}` has no example"));
        }
        let words = example_arguments
            .iter()
            .flat_map(|arguments| arguments.split(' ').take_while(|word| !["|", "&&", "#"].contains(word)));
        for flag in words.filter(|word| word.starts_with("--")).filter_map(|word| word.split('=').next()) {
            if !options.split_whitespace().any(|word| word.split(['[', '.']).next() == Some(flag)) {
                errors.push(format!("an example passes the unknown flag {flag} to `{command}`"));
            }
        }
    }
    assert!(checked_count > 15, "found {checked_count} commands, expected over 15");
    assert!(errors.is_empty(), "{errors:#?}");
}

#[tokio::test]
async fn bash_completes_commands_and_their_options() {
    let script = build_annal_command(&["completions", "bash"]).run().await.assert_success();
    for (input, expected_completion) in
        [("annal time", "timeline"), ("annal token --sc", "--scope"), ("annal rejected pu", "purge")]
    {
        let test_script = format!(
            r#"{script}
            COMP_WORDS=({input}) && COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _annal annal "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(
            Program::new("bash").stdin(test_script).run().await.assert_success().trim(),
            expected_completion
        );
    }
}

#[tokio::test]
async fn completions_for_other_shells_contain_no_setting_value() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = build_annal_command(&["completions", shell])
            .env("ANNAL_TOKEN", "hunter2")
            .run()
            .await
            .assert_success();
        assert!(script.contains("accept-gap") && !script.contains("hunter2"), "{shell}");
    }
    build_annal_command(&["completions", "csh"]).run().await.assert_output(2, &["bash"]);
}
