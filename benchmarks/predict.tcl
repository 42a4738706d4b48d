# Bulk TCP over one link with random loss and a drop-tail queue. Prints the segments acknowledged after the warm-up.
lassign $argv congestion rtt_ms loss mss window_segments streams capacity_bps queue_packets warm_s end_s seed

set ns [new Simulator]
$defaultRNG seed $seed
set near [$ns node]
set far [$ns node]
$ns duplex-link $near $far $capacity_bps [expr {$rtt_ms / 2.0}]ms DropTail
$ns queue-limit $near $far $queue_packets
if {$loss > 0} {
    set errors [new ErrorModel]
    $errors unit pkt
    $errors set rate_ $loss
    $errors ranvar [new RandomVariable/Uniform]
    $errors drop-target [new Agent/Null]
    $ns link-lossmodel $errors $near $far
}

set senders {}
for {set n 0} {$n < $streams} {incr n} {
    set sender [new Agent/TCP/Linux]
    $sender set timestamps_ true
    $sender set window_ $window_segments
    # The simulator adds 40 bytes of IP and TCP, but not Ethernet's 38.
    $sender set packetSize_ [expr {$mss + 38}]
    set sink [new Agent/TCPSink/Sack1]
    $sink set ts_echo_rfc1323_ true
    $ns attach-agent $near $sender
    $ns attach-agent $far $sink
    $ns connect $sender $sink
    $ns at 0 "$sender select_ca $congestion"
    # Its CUBIC is older than the RFC, and backs off less.
    if {$congestion eq "cubic"} { $ns at 0 "$sender set_ca_param cubic beta 717" }
    $ns at [expr {0.01 + $n * 0.013}] "[$sender attach-app FTP] start"
    lappend senders $sender
}

proc acknowledged {} {
    set total 0
    foreach sender $::senders { incr total [$sender set ack_] }
    return $total
}
$ns at $warm_s {set ::before [acknowledged]}
$ns at $end_s {puts "segments [expr {[acknowledged] - $::before}]"; exit 0}
$ns run
