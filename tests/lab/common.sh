# shellcheck shell=bash
# Sourced by the lab's scripts: where the tools are, and the few functions that all of them use.

LAB_SCRIPTS=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
export LAB_SCRIPTS
export LAB_CACHE=${LAB_CACHE:-/var/tmp/unstarve-lab}
export DOTNET_ROOT=$LAB_CACHE/tools/lib/dotnet
export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1
export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=0
case $PATH in
  *"$LAB_CACHE/tools/bin"*) ;;
  *) export PATH=$LAB_CACHE/tools/bin:$LAB_CACHE/bin:$DOTNET_ROOT:$PATH:$LAB_CACHE/python/bin ;;
esac

say() { echo "lab: $*" >&2; }
die() { say "$@"; exit 1; }

need_root() {
  [ "$(id -u)" = 0 ] || die "$1 needs root. Run the command as: sudo -E env \"PATH=\$PATH\" COMMAND"
}

# start NAME COMMAND...: runs a server in the background, with its log in $LAB_DIR.
start() {
  local name=$1
  shift
  "$@" >"$LAB_DIR/$name.log" 2>&1 </dev/null &
}

# await COMMAND...: retries until the command succeeds.
await() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for: $* (logs in $LAB_DIR)"
    sleep 0.3
  done
}

# The current run's temporary files.
scratch_folder() { echo "$LAB_CACHE/runs/$LAB_RUN"; }

unified_cgroups() { [ "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs ]; }

# The folders of the current run's cgroups. On cgroup v1 they lie below the caller's, whose limits so still hold.
run_cgroups() {
  local controller path mount
  if unified_cgroups; then
    echo "/sys/fs/cgroup/$LAB_RUN"
    return
  fi
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}
    mount=/sys/fs/cgroup/${controller:-unified}
    [ ! -d "$mount" ] || echo "$mount${path%/}/$LAB_RUN"
  done </proc/self/cgroup
}

# The address from which this machine's apt gets Debian.
debian_mirror() {
  # shellcheck disable=SC2016,SC1091
  apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" | sed -n 1p
}
