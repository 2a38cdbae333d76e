#!/usr/bin/env bash
# Captures a small network, and compares it with a healthy replay and with a faulty runtime.
set -euo pipefail
samples=$(dirname "$(readlink -f "$0")")
program=$(readlink -f "${FIRSTDIFF:-$samples/../build/firstdiff}")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cp "$samples/small_net.json" .

show() {
  printf '\n$ firstdiff %s\n' "$*"
  "$program" "$@"
}

echo "1. Capture a model, and replay it. On one machine nothing should differ."
show capture small_net.json -o good.h5 | sed -n '1,2p;$p'
show compare good.h5

cat <<'TEXT'

2. Now a divergence, provoked on purpose: nothing is wrong with this machine. We play a runtime
   whose average pooling counts the padding although it was told not to. That is, we run a copy of
   the model with count_include_pad set to 1, and import its outputs as a recording of the original.
TEXT
sed 's/"count_include_pad": 0/"count_include_pad": 1/' small_net.json >faulty.json
"$program" capture faulty.json -o faulty.h5 >/dev/null
mkdir outputs
sed -n 's/.*"name": "\([a-z0-9]*\)".*/\1_out/p' small_net.json | while read -r tensor; do
  "$program" inspect faulty.h5 --extract "$tensor" -o "outputs/$tensor.npy"
done
show capture small_net.json --recorded outputs -o other.h5 | sed -n '1,2p;$p'
status=0
show compare good.h5 other.h5 || status=$?
printf '\nExit code %d. The layers after "pool" differ too, but each is right for its own inputs.\n' "$status"
((status == 1))
