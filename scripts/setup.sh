# What `run` and `test` share: installing what is missing. Python packages go into .venv, never the system's.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv

step() {
    printf '\n== %s\n' "$*" >&2
}

have() {
    for program in "$@"; do
        command -v "$program" >/dev/null && return
    done
    return 1
}

# Fails, and says what to install by hand, where there is no apt or no way to be root.
install_debian_packages() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
    if have apt-get && have "${as_root[0]}"; then
        step "Installing $*"
        # One unreachable source fails the update, though the others may have all that is needed.
        "${as_root[@]}" apt-get update -qq || true
        "${as_root[@]}" apt-get install -qq --no-install-recommends "$@" >/dev/null && return
    fi
    echo "Could not install what Debian calls: $*" >&2
    return 1
}

make_environment() {
    local python=${PYTHON:-python3}
    # Debian leaves this module, which `venv` needs, to a package of its own.
    "$python" -c 'import ensurepip' 2>/dev/null || install_debian_packages python3-venv
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Python 3.11 or later is needed, and $python is not. Name another with PYTHON=..." >&2
        return 1
    fi
    "$python" -m venv "$VENV"
}

# Installs this checkout with one extra, and puts .venv first on PATH.
install_python_packages() {
    local extra=$1
    local record=$VENV/pyproject.$extra.toml  # a copy of what was last installed
    [ -x "$VENV/bin/pip" ] || make_environment
    if ! cmp -s "$ROOT/pyproject.toml" "$record"; then
        step "Installing the Python packages of the $extra extra into .venv"
        "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-compile --editable "${ROOT}[$extra]" >&2
        cp "$ROOT/pyproject.toml" "$record"
    fi
    export PATH="$VENV/bin:$PATH"
}
