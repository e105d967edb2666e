# shellcheck shell=bash disable=SC2154
# A real Traefik reads the chart's Ingresses and its HTTPRoute, and carries players to a real gateway.

# Stands in for the Gateway API's definitions, which come with no package. It checks no field.
define_gateway_api() {
    local kind plural scope version
    while read -r kind plural scope version; do
        kubectl apply --filename - >/dev/null <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: $plural.gateway.networking.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, for a test" }
spec:
  group: gateway.networking.k8s.io
  names: { kind: $kind, plural: $plural }
  scope: $scope
  versions:
    - name: $version
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
END
    done <<END
GatewayClass gatewayclasses Cluster v1
Gateway gateways Namespaced v1
HTTPRoute httproutes Namespaced v1
GRPCRoute grpcroutes Namespaced v1
TLSRoute tlsroutes Namespaced v1
BackendTLSPolicy backendtlspolicies Namespaced v1
ReferenceGrant referencegrants Namespaced v1beta1
END
    kubectl wait --for condition=established crd --all >/dev/null
}

# Points a Service at a port on loopback, which an endpoint may have only as a name.
serve_at() {
    kubectl apply --filename - &>/dev/null <<END
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: { name: $1, labels: { kubernetes.io/service-name: $1 } }
addressType: FQDN
ports: [{ name: players, port: $2 }]
endpoints: [{ addresses: [127.0.0.1], conditions: { ready: true, serving: true } }]
END
}

# Takes a name, a port and a transport.
play() {
    target/debug/outrigger client --name "$1" --gateway "localhost:$2" --transport "$3" &>"$scratch/$1.log" </dev/null &
    servers+=($!)
    await "$1 to join" grep "$1 joined" "$scratch/game.log"
}

players_get_through_traefik() {
    local gateway ingress route port transport log
    read -r gateway ingress route < <(free_ports 3)
    target/debug/outrigger serve examples/arena --allow-guests --listen "$gateway" --admin 0 \
        --store "sqlite:$scratch/store.db" &>"$scratch/game.log" &
    servers+=($!)

    define_gateway_api
    render --set game.image=arena:1,ingress.enabled=true,ingress.host=localhost \
        --set 'httpRoute.enabled=true,httpRoute.hostnames={localhost},httpRoute.parentRefs[0].name=edge' \
        --set-json 'ingress.annotations={"traefik.ingress.kubernetes.io/router.entrypoints": "ingress"}' |
        kubectl apply --filename - >/dev/null
    serve_at arena-gateway "$gateway"
    serve_at arena-grpc "$gateway"
    kubectl apply --filename - >/dev/null <<END
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: { name: traefik }
spec: { controllerName: traefik.io/gateway-controller }
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: edge }
spec:
  gatewayClassName: traefik
  listeners: [{ name: route, protocol: HTTP, port: $route, allowedRoutes: { namespaces: { from: Same } } }]
END
    traefik --global.checkNewVersion=false --providers.kubernetesIngress --providers.kubernetesGateway \
        --entryPoints.ingress.address="127.0.0.1:$ingress" --entryPoints.route.address="127.0.0.1:$route" \
        &>"$scratch/traefik.log" &
    servers+=($!)

    for port in "$ingress" "$route"; do
        await "Traefik's port $port" curl --fail --noproxy '*' "http://localhost:$port/v1/servers"
        for transport in websocket grpc; do
            play "$transport-$port" "$port" $transport
        done
    done
    # The example's client greets the others as it arrives.
    play latecomer "$ingress" websocket
    for log in "$scratch"/{websocket,grpc}-{"$ingress","$route"}.log; do
        await "a greeting in $log" grep "latecomer: hello" "$log"
    done
}
