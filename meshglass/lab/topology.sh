# Builds the lab, says "ready", and holds its namespaces until standard input closes.
# Run only inside the throw-away namespaces that network.py makes: it mounts over /run.
set -eu
[ $$ = 1 ] || { echo "this must be the first process of a new PID namespace" >&2; exit 1; }
mount -t tmpfs none /run
printf 'passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n' >/run/nsswitch.conf
mount --bind /run/nsswitch.conf /etc/nsswitch.conf   # no DNS in the lab
x() { local n=$1; shift; ip netns exec "$n" "$@"; }

for n in h1 h2 h3 h4 r1 r2 r3 r4 wire; do
  ip netns add $n; ip -n $n link set lo up
  x $n sysctl -qw net.ipv4.icmp_ratelimit=0 net.ipv6.icmp.ratelimit=0 net.ipv4.conf.{all,default}.rp_filter=0 \
    net.ipv6.conf.{all,default}.accept_dad=0
  case $n in
    r*) x $n sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv4.icmp_errors_use_inbound_ifaddr=1;;
    wire) x $n sysctl -qw net.ipv6.conf.{all,default}.disable_ipv6=1;;
  esac
done

end() { # node peer IPv4 IPv6; each interface is named after its peer and crosses a bridge in `wire`
  ip -n "$1" link add "to-$2" type veth peer name "$1-$2" netns wire
  ip -n wire link set "$1-$2" mtu 9000 master "$bridge" up
  ip -n "$1" addr add "$3/30" dev "to-$2"; ip -n "$1" addr add "$4/64" dev "to-$2"
  x "$1" ethtool -K "to-$2" tso off gso off >/dev/null   # so that a loss rule sees wire-size packets
  ip -n "$1" link set "to-$2" up
}
link() {
  bridge="br-$1-$2"; ip -n wire link add "$bridge" type bridge mcast_snooping 0; ip -n wire link set "$bridge" up
  end "$1" "$2" "$3" "2001:db8:$5::1"; end "$2" "$1" "$4" "2001:db8:$5::2"
}
link r1 h1 192.0.2.1 192.0.2.2 a1;          link r1 h2 192.0.2.5 192.0.2.6 a2
link r3 h3 203.0.113.1 203.0.113.2 b3;      link r3 h4 203.0.113.5 203.0.113.6 b4
link r1 r2 198.51.100.1 198.51.100.2 12;    link r2 r3 198.51.100.5 198.51.100.6 23
link r1 r4 198.51.100.9 198.51.100.10 14;   link r4 r3 198.51.100.13 198.51.100.14 43

host() {
  for p in 192.0.2.0 198.51.100.0 203.0.113.0; do ip -n "$1" route add $p/24 via "$2"; done
  ip -n "$1" route add 2001:db8::/32 via "2001:db8:$3::1"
}
east() { ip -n "$1" route add 203.0.113.0/24 via "$2"; ip -n "$1" route add 2001:db8:b0::/44 via "2001:db8:$3"; }
west() { ip -n "$1" route add 192.0.2.0/24 via "$2";   ip -n "$1" route add 2001:db8:a0::/44 via "2001:db8:$3"; }
host h1 192.0.2.1 a1; host h2 192.0.2.5 a2; host h3 203.0.113.1 b3; host h4 203.0.113.5 b4
east r1 198.51.100.2 12::2; east r2 198.51.100.6 23::2; east r4 198.51.100.14 43::2
west r3 198.51.100.5 23::1; west r2 198.51.100.1 12::1; west r4 198.51.100.9 14::1

echo ready
read -r _ || true
