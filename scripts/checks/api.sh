# shellcheck shell=bash
# Installs PagerDuty's clients and schemathesis, and lints the programs that call them.
# shellcheck disable=SC2154 # `cache_directory` and `is_full_run` come from scripts/test.

api_tools_directory=tests/api/tools

# Lints the Python programs, and exports the interpreter that the tests run them with.
check_api_python() {
    local venv
    venv=$(ensure_python_environment $api_tools_directory/requirements.txt)
    "$venv/bin/ruff" check --no-cache $api_tools_directory/*.py
    "$venv/bin/ruff" format --no-cache --check $api_tools_directory/*.py
    "$venv/bin/mypy" --strict --cache-dir "$venv/mypy" $api_tools_directory/*.py
    export API_PYTHON=$venv/bin/python
}

# Lints and builds the Go client, and exports its path for the tests.
check_api_go() {
    require_go
    export API_GO_CLIENT=$cache_directory/go-pagerduty-page
    [[ -z $(gofmt -l $api_tools_directory/*.go) ]] || exit_with_error "run \`gofmt -w $api_tools_directory/*.go\`"
    (cd $api_tools_directory && go vet . && go build -buildvcs=false -o "$API_GO_CLIENT" .)
}

check_api_node() (
    require_node
    cd $api_tools_directory || exit
    npm ci --silent --no-audit --no-fund
    npx --no-install biome ci page.js
    npx --no-install tsc --noEmit --strict --checkJs --skipLibCheck --module nodenext --types node page.js
)

run_step check_api_python
if $is_full_run; then
    run_step check_api_go
    run_step check_api_node
fi
