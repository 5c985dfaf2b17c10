# shellcheck shell=bash
# Checks the dependencies that ARCHITECTURE.md forbids.

# forbid_dependencies PACKAGE FORBIDDEN_PACKAGE...
# Exits if building PACKAGE, with any of its features, also builds a FORBIDDEN_PACKAGE.
forbid_dependencies() {
    local package=$1 dependency_tree forbidden_package
    dependency_tree=$(cargo tree --locked --package "$package" --all-features --edges normal,build --prefix none)
    for forbidden_package in "${@:2}"; do
        if grep -q "^$forbidden_package " <<<"$dependency_tree"; then
            exit_with_error "$package must not depend on $forbidden_package; \`cargo tree --package $package --invert $forbidden_package\` shows the path"
        fi
    done
}

# The querier only reads its database (G11).
run_step forbid_dependencies annal-querier rdkafka annal-kafka annal-creator
# The client needs only HTTP, and services that link a library must not build the programs' argument parser.
run_step forbid_dependencies annal-publisher clap
run_step forbid_dependencies annal-client rdkafka sqlx clap
# An auditor's verifier needs only a file and public keys.
run_step forbid_dependencies annal-audit rdkafka sqlx reqwest clap
# Installing Annal or building its image must not build the load tester or the tests.
run_step forbid_dependencies annal annal-loadtest annal-tests
