# shellcheck shell=bash
# Logging, and installation of the programs that the scripts require.

log_message() { printf '%s\n' "$*" >&2; }

exit_with_error() {
    log_message "error: $*"
    exit 1
}

has_command() { command -v "$1" >/dev/null 2>&1; }

# Installs Debian packages as root or with passwordless sudo. Otherwise exits with the names of the packages.
install_packages() {
    has_command apt-get || exit_with_error "apt-get was not found; install the equivalents of these Debian packages, then run this again: $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || exit_with_error "run \`sudo apt-get install $*\`, then run this again"
        apt=(sudo -n "${apt[@]}")
    fi
    log_message "installing $*"
    # One unreachable package source must not stop an install from the others.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >&2 </dev/null || exit_with_error "could not install $*"
}

# require_commands COMMAND:PACKAGE...
# Installs the Debian package of each command that is not on PATH.
require_commands() {
    local requirement missing_packages=()
    for requirement in "$@"; do
        has_command "${requirement%%:*}" || missing_packages+=("${requirement#*:}")
    done
    ((${#missing_packages[@]} == 0)) || install_packages "${missing_packages[@]}"
}

# require_version NAME MINIMUM_VERSION VERSION_COMMAND...
# Exits unless the first version number that VERSION_COMMAND prints is at least MINIMUM_VERSION.
require_version() {
    local name=$1 minimum_version=$2 output
    if ! output=$("${@:3}" 2>&1) || [[ ! $output =~ [0-9]+(\.[0-9]+)* ]]; then
        exit_with_error "\`${*:3}\` reported no version; install $name $minimum_version or later, and add it to PATH"
    fi
    local installed_version=${BASH_REMATCH[0]}
    printf '%s\n' "$minimum_version" "$installed_version" | sort --check=quiet --version-sort ||
        exit_with_error "found $name $installed_version, expected $minimum_version or later; install it, and add it to PATH"
}

require_python() { require_version Python 3.15 python3 --version; }

require_node() { require_version Node.js 26 node --version; }

require_go() { require_version Go 1.27 go env GOVERSION; }

# require_java java|javac
# The JVM would echo these variables before its version, and they can contain numbers.
require_java() {
    require_version Java 25 env -u JAVA_TOOL_OPTIONS -u JDK_JAVA_OPTIONS -u _JAVA_OPTIONS "$1" -version
}

cache_directory=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/annal

# Prints the checksum of standard input. Cache directories are named by it, so that a version change creates a new one.
compute_checksum() { cksum | cut -d ' ' -f 1; }

# ensure_python_environment REQUIREMENTS_FILE [PACKAGE==VERSION...]
# Prints the directory of a virtual environment with those packages, and creates it on first use.
ensure_python_environment() {
    local directory
    require_python
    directory=$cache_directory/python-$(cat "$1" - <<<"${*:2} $(python3 --version)" | compute_checksum)
    if [[ ! -f $directory/complete ]]; then
        python3 -m venv --clear "$directory" >&2 || exit_with_error "could not create the virtual environment $directory"
        "$directory/bin/pip" install -q --disable-pip-version-check --no-compile -r "$@" >&2 || exit_with_error "could not install $*"
        touch "$directory/complete"
    fi
    echo "$directory"
}

# ensure_conda_environment PACKAGE=VERSION...
# Prints the directory of an environment with those conda-forge packages, and creates it on first use.
ensure_conda_environment() {
    local directory
    directory=$cache_directory/conda-$(compute_checksum <<<"$*")
    if [[ ! -f $directory/complete ]]; then
        has_command micromamba || exit_with_error "micromamba is required to install $*; install it, then run this again"
        rm -rf "$directory"
        micromamba create -q -y -p "$directory" --override-channels -c conda-forge "$@" >&2 || exit_with_error "could not install $*"
        touch "$directory/complete"
    fi
    echo "$directory"
}

# add_conda_tools_to_path "PROGRAM..." PACKAGE=VERSION...
# Adds only those programs to PATH, so that the programs of their dependencies do not shadow the system's.
add_conda_tools_to_path() {
    local directory program
    directory=$(ensure_conda_environment "${@:2}")
    mkdir -p "$directory/selected"
    for program in $1; do ln -sf "../bin/$program" "$directory/selected/"; done
    PATH=$directory/selected:$PATH
}
