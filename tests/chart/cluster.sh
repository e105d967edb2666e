# shellcheck shell=bash
# A Kubernetes API server of the tests' own, which runs no pods, and the tools that go with it.

tools=$PWD/target/tools/kubernetes
if [[ ! -x $tools/bin/promtool || ! -x $tools/bin/helm3 ]]; then
    echo "Installing into $tools: Kubernetes, etcd, Helm, Traefik and Compose from conda-forge, and Debian's promtool"
    rm -rf "$tools"
    conda=(micromamba create --yes --quiet --override-channels --channel conda-forge)
    "${conda[@]}" --prefix "$tools" \
        kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4 etcd traefik=3 docker-compose >/dev/null
    "${conda[@]}" --prefix "$tools/helm3" kubernetes-helm=3 >/dev/null
    (cd "$tools" && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb debian)
    ln -s ../helm3/bin/helm "$tools/bin/helm3"
    ln -s ../debian/usr/bin/promtool "$tools/bin/"
fi

scratch=$(mktemp -d) servers=()
trap 'kill -KILL "${servers[@]}"; wait 2>/dev/null; rm -r "$scratch"' EXIT
export PATH=$tools/bin:$PATH KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch HELM_CACHE_HOME=$scratch

fail() {
    echo "tests/chart: $*" >&2
    exit 1
}

free_ports() {
    python3 -c 'import socket, sys
print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]])' "$1"
}

# Takes what is awaited, and a command that succeeds once it has come.
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" &>/dev/null; do
        ((SECONDS < deadline)) || fail "gave up waiting for $1: $(tail -n 5 "$scratch"/*.log)"
        sleep 0.3
    done
}

start_api_server() {
    local etcd peers api
    read -r etcd peers api < <(free_ports 3)
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$scratch/key" -out "$scratch/cert" 2>/dev/null
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$scratch/tokens"
    etcd --data-dir "$scratch/etcd" --listen-peer-urls "http://127.0.0.1:$peers" \
        --{listen,advertise}-client-urls="http://127.0.0.1:$etcd" &>"$scratch/etcd.log" &
    servers+=($!)
    kube-apiserver --etcd-servers "http://127.0.0.1:$etcd" --bind-address 127.0.0.1 --secure-port "$api" \
        --advertise-address 192.0.2.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 \
        --tls-cert-file "$scratch/cert" --{tls-private-key,service-account-key,service-account-signing-key}-file="$scratch/key" \
        --service-account-issuer test --token-auth-file "$scratch/tokens" &>"$scratch/api.log" &
    servers+=($!)
    {
        kubectl config set-cluster test --server "https://127.0.0.1:$api" --certificate-authority "$scratch/cert"
        kubectl config set-credentials test --token "$token"
        kubectl config set-context test --cluster test --user test --namespace games
        kubectl config use-context test
    } >/dev/null
    await "the API server" kubectl get --raw /readyz
    kubectl create namespace games >/dev/null
    kubectl label namespace games pod-security.kubernetes.io/warn=restricted >/dev/null
}

render() { helm template arena deploy/chart --namespace games --kube-version 1.34.0 "$@"; }
