# shellcheck shell=bash
# Installs the tools for the chart, the alert rules and the compose file, and runs their linters.
# shellcheck disable=SC2154 # `cache_directory` and `is_full_run` come from scripts/test.

# conda-forge has no promtool. Debian's package is only unpacked, as installing it would start a server.
install_prometheus() {
    local install_directory=$cache_directory/prometheus
    PATH=$PATH:$install_directory/usr/bin
    ! { has_command prometheus && has_command promtool; } || return 0
    has_command apt-get || exit_with_error "install Prometheus, with promtool, then run this again"
    # Only root can refresh the package lists, which a new machine lacks.
    ((EUID != 0)) || apt-get -qq update >&2 || true
    mkdir -p "$install_directory"
    (cd "$install_directory" && apt-get -qq download prometheus && dpkg-deb -x prometheus_*.deb . &&
        rm prometheus_*.deb)
}

add_conda_tools_to_path "helm yq docker-compose" kubernetes-helm=4.2.0 go-yq=4.53.2 docker-compose=5.5.1
install_prometheus
run_step helm lint --strict helm
run_step promtool check rules --lint-fatal monitoring/alerts.yaml
run_step promtool test rules monitoring/alerts.test.yaml

if $is_full_run; then
    add_conda_tools_to_path "etcd kube-apiserver kubectl" etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3
    require_go
    # The Gateway API publishes its definitions in its Go module.
    GATEWAY_API_MODULE=$(go mod download -json sigs.k8s.io/gateway-api@v1.7.1 | yq .Dir)
    export GATEWAY_API_MODULE
fi
