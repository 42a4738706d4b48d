# For snmpd's `pass`: ifInErrors, from the counters of `lab loss`. COUNTED lists INDEX:NEIGHBOUR, in order.
column=.1.3.6.1.2.1.2.2.1.14
asked=${2#"$column"}; asked=${asked#.}; asked=${asked%%.*}
for entry in $COUNTED; do
  index=${entry%:*}
  if { [ "$1" = -g ] && [ "$index" = "$asked" ]; } || { [ "$1" = -n ] && [ "$index" -gt "${asked:-0}" ]; }; then
    count=$("$NFT" list counter inet lab "from_${entry#*:}" 2>/dev/null | sed -n 's/.*packets \([0-9]*\).*/\1/p')
    printf '%s\ncounter\n%s\n' "$column.$index" "$(( ${count:-0} % 4294967296 ))"
    exit
  fi
done
