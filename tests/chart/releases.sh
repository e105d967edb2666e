# shellcheck shell=bash disable=SC2154
# What Helm and kubectl do to a fleet that is running.

# Packs a game that has a module of each of these sizes, and prints the name of the file. Beside that it leaves
# the game's folder.
pack() {
    local game size
    game=$(mktemp -d -p "$scratch")
    mkdir "$game/server"
    echo "print('$game')" >"$game/server/main.luau"
    for size; do
        { printf -- '--'; openssl rand -hex $((size / 2)); } >"$game/server/$size.luau"
    done
    target/debug/outrigger pack "$game" >"$game.json"
    echo "$game.json"
}

field() { kubectl get "$1" --output "jsonpath={$2}"; }
game_maps() { field "deployment/$1-${2:-node}" '.spec.template.spec.volumes[0].projected.sources[*].configMap.name'; }

a_large_game_can_be_applied_from_the_client() {
    local values
    values=$(pack 184000 100000 90000 20000)
    render --values "$values" | kubectl apply --filename - >/dev/null
    python3 tests/chart/mounted.py <(kubectl get deployment/arena-node --output json) \
        <(kubectl get configmaps --output json) "$values" || fail "the pods would not get the whole game"
    render --values "$values" | kubectl delete --filename - >/dev/null
}

expect() { [[ $2 == "$3" ]] || fail "${helm:-helm}: $1 is $2, not $3"; }

a_canary_is_added_promoted_and_taken_away_without_touching_what_runs() {
    local old new before
    old=$(pack) new=$(pack)
    target/debug/outrigger pack "${new%.json}" --canary 5% >"$new.canary"
    helm install trial deploy/chart --values "$old" --set node.autoscaling.enabled=true >/dev/null
    before=$(field deployment/trial-node .spec.template)
    helm upgrade trial deploy/chart --values "$old" --values "$new.canary" >/dev/null
    expect "the nodes beside a canary" "$(field deployment/trial-node .spec.template)" "$before"
    expect "the canary's flag" "$(field deployment/trial-canary '.spec.template.spec.containers[0].args[-1]')" --canary=5
    [[ $(game_maps trial canary) != "$(game_maps trial)" ]] || fail "the canary runs the old game"
    kubectl get configmap "$(game_maps trial canary)" >/dev/null

    before=$(field deployment/trial-canary .spec.template)
    helm upgrade trial deploy/chart --values "$new" --values "$new.canary" >/dev/null
    expect "a promoted canary" "$(field deployment/trial-canary .spec.template)" "$before"
    expect "the promoted game" "$(game_maps trial)" "$(game_maps trial canary)"

    # The manual's way to change the secret.
    kubectl patch secret trial-secrets --patch '{"stringData": {"fleet-secret": "the new one", "other-fleet-secret": "the old one"}}' >/dev/null
    before=$(field secret/trial-secrets .data)
    helm upgrade trial deploy/chart --values "$new" >/dev/null
    expect "the changed secrets" "$(field secret/trial-secrets .data)" "$before"
    ! kubectl get deployment/trial-canary &>/dev/null || fail "the canary is still there"
}

# Takes the command for Helm, which also names the release.
a_failed_upgrade_and_its_rollback_keep_what_runs() {
    local helm=$1 node=deployment/$1-node good secrets running
    good=(--values "$(pack)")
    local scaled=(--set node.autoscaling.enabled=true)

    "$helm" install "$helm" deploy/chart "${good[@]}" --set node.replicas=7 >/dev/null
    secrets=$(field "secret/$helm-secrets" .data)
    "$helm" upgrade "$helm" deploy/chart "${good[@]}" "${scaled[@]}" >/dev/null
    expect "the least that a new autoscaler keeps" "$(field "hpa/$helm-node" .spec.minReplicas)" 7
    "$helm" upgrade "$helm" deploy/chart "${good[@]}" "${scaled[@]}" >/dev/null
    expect "the least that it keeps later" "$(field "hpa/$helm-node" .spec.minReplicas)" 2

    # The autoscaler's own controller does the same.
    kubectl scale "$node" --replicas 15 >/dev/null
    read -ra running <<<"$(game_maps "$helm")"
    ! "$helm" upgrade "$helm" deploy/chart --values "$(pack)" "${scaled[@]}" --wait --timeout 2s &>/dev/null ||
        fail "$helm: an upgrade with no pods has succeeded"
    [[ $(game_maps "$helm") != "${running[*]}" ]] || fail "$helm: the upgrade changed nothing"
    kubectl get configmap "${running[@]}" >/dev/null || fail "$helm: a failed upgrade took the running game away"
    "$helm" rollback "$helm" >/dev/null
    expect "the game after a rollback" "$(game_maps "$helm")" "${running[*]}"
    kubectl get configmap "${running[@]}" >/dev/null
    expect "the count after a rollback" "$(field "$node" .spec.replicas)" 15
    # The manual's command removes the failed version's files, and only those.
    bash -c "$(sed -n '/^release=/,/xargs/p' docs/deploying.md | sed "s/=arena/=$helm/")" >/dev/null
    expect "what is left" "$(kubectl get configmaps -l "app.kubernetes.io/instance=$helm" -o name)" "configmap/${running[*]}"
    [[ $secrets == *fleet-secret* ]] && expect "the secrets" "$(field "secret/$helm-secrets" .data)" "$secrets"
}
