# shellcheck shell=bash
# Installs what is missing for the tests and the linters. Python's tools go under target/tools.

missing=()
command -v c++ >/dev/null || missing+=(g++)
command -v "${CHROMIUM:-chromium}" >/dev/null || missing+=(chromium)
command -v luacheck >/dev/null || missing+=(lua-check)
command -v postgres >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || missing+=(postgresql)
command -v pgbouncer >/dev/null || [[ -x /usr/sbin/pgbouncer ]] || missing+=(pgbouncer)
command -v openssl >/dev/null || missing+=(openssl)
command -v ps >/dev/null || missing+=(procps)
command -v redis-server >/dev/null || missing+=(redis-server)
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)

if ((${#missing[@]})); then
    if ! command -v apt-get >/dev/null; then
        echo "The tests need what Debian calls: ${missing[*]}. Install them and run this again." >&2
        echo "  Fedora: dnf install gcc-c++ chromium luacheck pgbouncer postgresql-server procps-ng redis python3" >&2
        echo "  Arch:   pacman -S gcc chromium luacheck pgbouncer postgresql procps-ng valkey python" >&2
        echo "  macOS:  brew install chromium luacheck pgbouncer postgresql redis python" >&2
        exit 1
    fi
    echo "Installing with apt-get: ${missing[*]}"
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

# Debian keeps PostgreSQL's server and PgBouncer off the path.
for folder in /usr/lib/postgresql/*/bin /usr/sbin; do PATH=$PATH:$folder; done

if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    echo "The tests need Node 20 or later, with npm. Install it and run this again." >&2
    exit 1
fi
if ! cmp -s package-lock.json node_modules/.installed; then
    echo "Installing into node_modules: what package-lock.json lists"
    npm ci --silent --no-audit --no-fund
    cp package-lock.json node_modules/.installed
fi

tools=target/tools/python
if ! cmp -s tests/python/requirements.txt "$tools/requirements.txt"; then
    echo "Installing into $tools: $(xargs <tests/python/requirements.txt)"
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check -r tests/python/requirements.txt
    cp tests/python/requirements.txt "$tools/"
fi
