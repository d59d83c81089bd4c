#!/usr/bin/env bash
# Runs a command beside a one-node Slurm on loopback, and stops Slurm afterwards. Needs root, and Debian's
# slurm-wlm and munge. Everything it writes is in a temporary folder.
#
#   scripts/local_slurm.sh .venv/bin/pytest -m slurm
set -euo pipefail

dir=$(mktemp -d)
chmod 755 "$dir"
mkdir "$dir/state" "$dir/spool"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$dir"' EXIT

export SLURM_CONF=$dir/slurm.conf ICL_TEST_SLURM=1
node=$(hostname -s)
cat > "$SLURM_CONF" <<CONF
ClusterName=icl
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=4096
PartitionName=test Nodes=$node Default=YES State=UP
CONF

mungekey --create --keyfile "$dir/munge.key"
munged --foreground --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
  --pid-file "$dir/munged.pid" --seed-file "$dir/munged.seed" > "$dir/munged.log" 2>&1 &
sleep 1
slurmctld -D > "$dir/slurmctld.log" 2>&1 &
slurmd -D -N "$node" > "$dir/slurmd.log" 2>&1 &

for _ in $(seq 30); do
  if [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
echo "Slurm did not start:" >&2
tail "$dir"/*.log >&2
exit 1
