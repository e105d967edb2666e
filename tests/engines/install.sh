# shellcheck shell=bash
# Finds Godot and .NET, or installs them under target/tools. It sets GODOT, and puts dotnet on the path.

engines=$PWD/target/tools/engines

lacks() {
    echo "tests/engines: $1" >&2
    exit 1
}

# Only Debian's unstable suite has Godot 4. It is unpacked with its own libraries, and the system's stay as they are.
install_godot() {
    local root=$engines/godot apt=$engines/apt mirror
    echo "Installing into $root: Godot, from Debian's unstable suite"
    rm -rf "$root" "$apt"
    mkdir -p "$root" "$apt"/{lists,archives}/partial
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') ||
        lacks "apt has no Debian mirror to take Godot from. Set GODOT to Godot 4's program"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$apt/sources.list"
    touch "$apt/status"
    local private=(apt-get -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt" -o APT::Sandbox::User="$(id -un)")
    "${private[@]}" update
    "${private[@]}" install --download-only --no-install-recommends godot >/dev/null
    for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
    rm -r "$apt"
    local libraries=("$root"/usr/lib/*-linux-gnu)
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' \
        "${libraries[0]}"/ld-linux* "${libraries[0]}:${libraries[0]}/pulseaudio" "$root/usr/bin/godot" >"$root/run"
    chmod +x "$root/run"
}

if [[ -z ${GODOT-} ]]; then
    GODOT=$engines/godot/run
    [[ -x $GODOT ]] || install_godot
fi
export GODOT

if ! dotnet --list-sdks 2>/dev/null | grep '^8\.' >/dev/null; then
    export DOTNET_ROOT=$engines/dotnet/lib/dotnet
    if [[ ! -x $DOTNET_ROOT/dotnet ]]; then
        command -v micromamba >/dev/null || lacks "install the .NET 8 SDK, or micromamba to fetch it with"
        echo "Installing into $engines/dotnet: .NET 8, from conda-forge"
        micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$engines/dotnet" dotnet-sdk=8 >/dev/null
    fi
    PATH=$DOTNET_ROOT:$PATH
fi
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 MSBUILDDISABLENODEREUSE=1

if [[ ! -x $engines/python/bin/gdlint ]]; then
    echo "Installing into $engines/python: gdtoolkit"
    python3 -m venv "$engines/python"
    "$engines/python/bin/pip" install --quiet --disable-pip-version-check gdtoolkit==4.5.0
fi
PATH=$engines/python/bin:$PATH
