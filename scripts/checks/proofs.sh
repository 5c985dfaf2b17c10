# shellcheck shell=bash
# Lints and builds the Go program that verifies Annal's proofs, and exports its path for the tests.
# shellcheck disable=SC2154 # `cache_directory` comes from scripts/test.

check_proofs_go() {
    local tools_directory=tests/audit/tools
    require_go
    export PROOFS_GO_VERIFIER=$cache_directory/go-proofcheck
    [[ -z $(gofmt -l $tools_directory/*.go) ]] || exit_with_error "run \`gofmt -w $tools_directory/*.go\`"
    (cd $tools_directory && go vet . && go build -buildvcs=false -o "$PROOFS_GO_VERIFIER" .)
}

run_step check_proofs_go
