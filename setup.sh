#!/bin/sh
# Installs Meshglass into .venv, and on Debian the programs that it needs.
# With --dev, also what the tests need.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:/usr/sbin:/sbin

# program:package
needed="redis-server:redis-server iperf3:iperf3 ping:iputils-ping traceroute:traceroute npm:npm setpriv:util-linux
  ip:iproute2 nft:nftables ethtool:ethtool socat:socat sysctl:procps wirefilter:vde-wirefilter vde_switch:vde-switch
  iperf:iperf nuttcp:nuttcp tcpdump:tcpdump tracepath:iputils-tracepath /usr/share/zoneinfo/UTC:tzdata"
requirements=requirements.txt
case "${1:-}" in
  --dev)
    needed="$needed chromium:chromium /usr/lib/nagios/plugins/check_http:monitoring-plugins-basic
      docker-compose:docker-compose nagios4:nagios4-core icinga2:icinga2-bin /usr/share/icinga2/include/itl:icinga2-common
      prometheus-alertmanager:prometheus-alertmanager nfacctd:pmacct snmpd:snmpd softflowd:softflowd"
    requirements=requirements-dev.txt;;
  "") ;;
  *) echo "usage: ./setup.sh [--dev]" >&2; exit 2;;
esac

missing=
for pair in $needed; do
  [ -e "${pair%:*}" ] || command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"

if command -v apt-get >/dev/null; then
  sudo=; [ "$(id -u)" = 0 ] || sudo=sudo
  # `meshglass up` takes its mirror for TimescaleDB from the package lists, so they must exist.
  if [ -n "$missing" ] || [ -z "$(apt-get indextargets)" ]; then
    echo "Installing:$missing"
    $sudo apt-get update -qq
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      ca-certificates debian-archive-keyring $missing
  fi
elif [ -n "$missing" ]; then
  echo "This is not Debian. Install your system's packages for these, as docs/install.md lists them:$missing" >&2
  command -v npm >/dev/null || exit 1
fi

python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Meshglass needs Python 3.11 or later")'
[ -x .venv/bin/pip ] || python3 -m venv .venv
echo "Installing Meshglass into .venv"
.venv/bin/pip install --quiet --requirement "$requirements" --editable .
