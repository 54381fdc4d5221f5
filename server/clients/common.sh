# What `run` and `console` share. They source it from this directory.

# Usage: require PROGRAM OLDEST_VERSION
require() {
    local found
    found=$("$1" --version 2>/dev/null | tr -dc '0-9.') || true
    if ! printf '%s\n' "$2" "$found" | sort --version-sort --check=quiet; then
        echo "These tests need $1 $2 or later. Found: ${found:-none}." >&2
        exit 1
    fi
}

# Usage: build EXAMPLE. It builds the server too, and sets `target` and LANEQ_BINARIES.
build() {
    # With no package named, this shares what `cargo test` has built.
    (cd ../.. && cargo build --locked --profile test --bin laneq --example "$1")
    target=$(cargo metadata --no-deps --format-version 1 |
        node --print 'JSON.parse(fs.readFileSync(0)).target_directory')
    export LANEQ_BINARIES=$target/debug
}

# Usage: install LOCK_FILE DIRECTORY COMMAND... It does nothing if the directory matches the file.
install() {
    local lock=$1 directory=$2
    shift 2
    if ! cmp -s "$lock" "$directory/installed"; then
        echo "==> installing $lock"
        rm -rf "$directory"
        "$@"
        cp "$lock" "$directory/installed"
    fi
}

install_javascript() {
    install javascript/package-lock.json javascript/node_modules \
        npm ci --prefix javascript --ignore-scripts --no-audit --no-fund --loglevel error
}
