# shellcheck shell=bash
# Finds what is missing. Root gets the Debian packages installed; anyone else gets their names.

has() {
    command -v "$1" >/dev/null
}

major_of() {
    "$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# install_packages [PACKAGE...]
install_packages() {
    (($#)) || return 0
    if ((EUID != 0)) || ! has apt-get; then
        die "packages are missing; on Debian, run: sudo apt-get install $*"
    fi
    echo "Installing $*" >&2
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >&2
}

# require_programs PROGRAM...: each comes from the package of the same name.
require_programs() {
    local program missing=()
    for program; do
        has "$program" || missing+=("$program")
    done
    install_packages "${missing[@]}"
}

# require_cargo_tool COMPONENT PROGRAM
require_cargo_tool() {
    "$2" --version &>/dev/null || rustup component add "$1" >&2 ||
        die "$1 is missing; run: rustup component add $1"
}

# require_build_tools PG_CONFIG: the compilers, and that server with its headers and libpq.
require_build_tools() {
    has cargo || die "cargo is not on PATH; install Rust 1.95 or later, and run make without sudo"
    require_cargo_tool rustfmt rustfmt # pgrx formats its bindings

    local missing=()
    has gcc && [[ -e /usr/include/stdio.h ]] || missing+=(gcc libc6-dev)
    has clang || missing+=(clang)
    [[ -n ${LIBCLANG_PATH:-} || $(/sbin/ldconfig -p) == *libclang[-.][0-9s]* ]] ||
        missing+=(libclang-dev)

    if has "$1"; then
        local major
        major=$(major_of "$1")
        [[ $major == 1[5-8] ]] || die "$1 is not the pg_config of PostgreSQL 15, 16, 17 or 18"
        [[ -x $("$1" --bindir)/postgres ]] || missing+=("postgresql-$major")
        [[ -e $("$1" --includedir-server)/postgres.h ]] || missing+=("postgresql-server-dev-$major")
        [[ -e $("$1" --libdir)/libpq.so ]] || missing+=(libpq-dev)
    elif [[ $1 == pg_config ]]; then
        missing+=(postgresql postgresql-server-dev-all libpq-dev)
    elif [[ $1 =~ ^/usr/lib/postgresql/(1[5-8])/bin/pg_config$ ]]; then
        missing+=(postgresql{,-server-dev}-"${BASH_REMATCH[1]}" libpq-dev)
    else
        die "PG_CONFIG names $1, which is not a program"
    fi
    install_packages "${missing[@]}"
}
