#!/bin/sh
# Installs, upgrades or removes Tyndall's node on Raspberry Pi OS. It is safe to run again.
#
#   sudo sh install.sh [SOURCE]      SOURCE: a folder, a wheel or a git+ URL; default: this checkout
#   sudo sh install.sh --uninstall   keeps the record, the models and the configuration
#
# TYNDALL_ROOT puts every file under another root, for tests.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
root=${TYNDALL_ROOT:-}
program=$root/opt/tyndall
settings=$root/etc/tyndall
unit=$root/etc/systemd/system/tyndall-node.service
shortcut=$root/usr/local/bin/tyndall-node

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

uninstall() {
    if [ -e "$unit" ]; then
        systemctl disable --now tyndall-node
    fi
    rm -rf "$program" "$unit" "$shortcut"
    systemctl daemon-reload
    echo "Removed. The data is still in /var/lib/tyndall, and the settings in /etc/tyndall."
}

# Each version gets a folder of its own, so that a failed upgrade leaves the running one whole.
build() {
    mkdir -p "$program"
    release=$(mktemp -d "$program/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    chmod 755 "$release"
    python3 -m venv "$release" || fail "cannot make an environment: sudo apt install python3-venv"
    # A 32-bit system on a 64-bit kernel calls itself aarch64, and pip would then look in vain for
    # ONNX Runtime. Told the truth, pip leaves it out, and the node publishes raw values.
    personality="env"
    if [ "$(getconf LONG_BIT)" = 32 ]; then
        personality=linux32
        echo "This system is 32-bit: the node will record and publish, but cannot run a model."
    fi
    if ! "$personality" "$release/bin/pip" install --quiet --no-cache-dir -- "$1" ||
        ! "$release/bin/tyndall-node" --version; then
        fail "cannot install $1; nothing was changed"
    fi
    # They are a seventh of the whole, and an upgrade makes a new environment.
    "$release/bin/pip" uninstall --quiet --quiet --yes setuptools pip
    trap - EXIT
}

prepare_system() {
    for group in i2c dialout tyndall; do
        groupadd --system --force "$group"
    done
    if ! getent passwd tyndall >/dev/null; then
        useradd --system --gid tyndall --home-dir /var/lib/tyndall --shell /usr/sbin/nologin tyndall
    fi
    mkdir -p "$settings" "$(dirname "$unit")" "$(dirname "$shortcut")"
    [ -e "$settings/node.toml" ] || cp "$release/share/tyndall/node.toml" "$settings/node.toml"
    [ -e "$settings/mqtt-password" ] || install -m 600 /dev/null "$settings/mqtt-password"
    # Only the first time: later, the owner's own choices stand. To raspi-config, 0 means on.
    if [ ! -e "$unit" ] && command -v raspi-config >/dev/null; then
        if raspi-config nonint do_i2c 0 && raspi-config nonint do_serial_hw 0 &&
            raspi-config nonint do_serial_cons 1; then
            echo "Turned on I²C and the serial port, and turned off the serial console: reboot once."
        else
            echo "Turn on I²C and the serial port, without a login shell, in raspi-config."
        fi
    fi
}

switch_over() {
    previous=$(readlink "$program/current" || true)
    activate "$(basename "$release")"
    if ! systemctl restart tyndall-node; then
        [ -n "$previous" ] || fail "the node does not start: see journalctl -u tyndall-node"
        activate "$previous"
        rm -rf "$release"
        systemctl restart tyndall-node || true
        fail "the new version does not start, so the old one is back: see journalctl -u tyndall-node"
    fi
    for old in "$program"/release-*; do
        [ "$old" = "$release" ] || rm -rf "$old"
    done
}

activate() {
    ln -sfn "$1" "$program/current"
    ln -sfn "$program/current/bin/tyndall-node" "$shortcut"
    cp "$program/current/share/tyndall/tyndall-node.service" "$unit"
    sync
    systemctl daemon-reload
    systemctl enable --quiet tyndall-node
}

case ${1:-} in
--uninstall) ;;
-*) fail "usage: sudo sh install.sh [SOURCE | --uninstall]" ;;
"") [ -e "$here/../pyproject.toml" ] || fail "name what to install: a folder, a wheel or a git+ URL" ;;
esac
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "run this with sudo"

if [ "${1:-}" = --uninstall ]; then
    uninstall
else
    build "${1:-$here/..}"
    prepare_system
    switch_over
    echo "The node is running. Check it with: sudo tyndall-node doctor"
fi
