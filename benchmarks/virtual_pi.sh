#!/bin/sh
# What virtual_pi.py runs in its machine, at each of two boots. Do not run it anywhere else.
set -eu
[ "$(hostname)" = raspberrypi ] && [ -d /mnt/wheels ] || exit 1
export LANG=C.UTF-8
trap 'journalctl --no-pager -n 60 -u "tyndall-*"; echo Failed.; systemctl poweroff' EXIT

# The first argument says what is expected, and the rest is a command that succeeds once it holds.
expect() {
    what=$1
    shift
    deadline=$(($(date +%s) + 420))
    until "$@" >/dev/null 2>&1; do
        if [ "$(date +%s)" -gt "$deadline" ]; then
            echo "FAIL  $what" | tee /root/failed
            return
        fi
        sleep 10
    done
    echo "ok    $what"
}

status_has() { tyndall-node status --json | grep -Eq "$1"; }
page_has() { curl -fsSL -b /root/cookies -c /root/cookies "$1" | grep -q "$2"; }
restarts() { [ "$(systemctl show -P NRestarts "$1")" = "$2" ] && systemctl is-active "$1"; }
hears_only_loopback() { ss -Hltn 'sport = 1883' | awk '$4 !~ /^(127\.|\[::1])/ {exit 1}'; }
lacks_programs() { ! ls /opt/tyndall* && ! systemctl is-active tyndall-node tyndall-hub; }

show_memory() {
    for service in tyndall-node tyndall-hub mosquitto; do
        awk -v name=$service '/^Vm(RSS|HWM)/ {kib[$1] = $2}
            END {print name, kib["VmRSS:"], kib["VmHWM:"]}' \
            "/proc/$(systemctl show -P MainPID $service)/status"
    done | awk '{printf "%-14s%4d MiB, at most %d\n", $1, $2 / 1024, $3 / 1024; sum += $2 / 1024}
        END {printf "together      %4d MiB\n", sum; exit sum >= 300}'
}

first_boot() {
    sh /mnt/install.sh --standalone --name Porch /mnt/tyndall-*.whl | tee /root/installed
    expect "the installer ends with the link" sh -c 'tail -1 /root/installed | grep ^http'
    # This machine has the true time without NTP, and no humidity sensor.
    sed -i -e 's/^# trust_clock = false/trust_clock = true/' \
        -e 's/^# climate = true/climate = false/' /etc/tyndall/node.toml
    trap - EXIT
    systemctl reboot
}

second_boot() {
    expect "the broker starts by itself" restarts mosquitto 0
    expect "the node finds the Plantower" status_has '"name":"Plantower'
    expect "it calibrates, with no problem" status_has '"pm25":[0-9].*"problems":\{\}'
    expect "the broker is on loopback alone" hears_only_loopback
    expect "the link signs in to the node's page" page_has "$(tail -1 /root/installed)" Porch
    expect "the page has a reading" page_has http://raspberrypi.local/ AQI
    tyndall-node status
    tyndall-node doctor
    sleep 120 # Until the hub's jobs have had a turn.
    expect "the node has not failed" restarts tyndall-node 0
    expect "the hub has not failed" restarts tyndall-hub 0
    show_memory || echo "FAIL  the three take 300 MiB or more" | tee /root/failed

    kill -STOP "$(systemctl show -P MainPID tyndall-node)" "$(systemctl show -P MainPID tyndall-hub)"
    expect "the watchdog restarts a node that hangs" restarts tyndall-node 1
    expect "the watchdog restarts a hub that hangs" restarts tyndall-hub 1

    echo "a secret" >/root/password
    mosquitto_passwd -c -b /etc/mosquitto/logins porch "a secret"
    printf 'listener 1883 127.0.0.1\npassword_file /etc/mosquitto/logins\n' \
        >/etc/mosquitto/conf.d/logins.conf
    systemctl restart mosquitto
    expect "a broker that wants a login is reported" status_has 'refuses the connection'
    tyndall-node join --broker localhost --username porch --password-file /root/password
    expect "systemd hands the node its password" \
        sh -c 'journalctl -n 5 -u tyndall-node | grep "broker: connected"'

    sh /mnt/install.sh --uninstall
    expect "the removal takes both programs" lacks_programs
    expect "it keeps both records" ls /var/lib/tyndall/record.sqlite /var/lib/tyndall-hub/hub.sqlite
    [ ! -e /root/failed ]
    trap - EXIT
    echo "All passed."
    systemctl poweroff
}

if [ -e /root/installed ]; then second_boot; else first_boot; fi
