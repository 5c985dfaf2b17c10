# shellcheck shell=bash
# Checks the licences, bans and sources of every dependency against deny.toml.

has_command cargo-deny || add_conda_tools_to_path cargo-deny cargo-deny=0.19.0
run_step cargo-deny --locked check licenses bans sources
