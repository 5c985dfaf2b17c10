# shellcheck shell=bash
# Installs the tools for the shadow tests, lints the example scripts, and checks the HAProxy configuration.
# shellcheck disable=SC2154 # `is_full_run` comes from scripts/test.

PATH=$PATH:/usr/sbin
require_commands haproxy:haproxy
if $is_full_run; then require_commands dnsmasq:dnsmasq-base socat:socat; fi

run_step shellcheck --external-sources examples/haproxy/{resolver,shift-reads} examples/shadow/{run,*.sh}
run_step haproxy -c -dW -f examples/haproxy/haproxy.cfg
