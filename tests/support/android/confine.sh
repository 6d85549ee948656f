#!/bin/bash
# Runs adbd in a throw-away root. Call it inside new mount and pid namespaces, and a network
# namespace that holds loopback alone: adbd is a root shell with no authentication.
# Arguments: the unpacked tools, an empty folder, the folder for /data, a Python, and the port.
set -eu
tools=$1 root=$2 data=$3 python=$4 port=$5
[ $$ = 1 ] && [ "$(ip -o link show up | wc -l)" = 1 ] || { echo "not confined" >&2; exit 1; }

mount -t tmpfs tmpfs "$root"
cd "$root"
mkdir -p bin dev proc data sdcard system/bin tools storage/emulated
ln -s /sdcard storage/emulated/0
lend() { mkdir -p ".$2"; mount --bind -o ro "$1" ".$2"; }
for folder in /usr /lib /lib64 "${python%/bin/*}"; do [ ! -e "$folder" ] || lend "$folder" "$folder"; done
lend "$tools" /tools
mount --bind "$data" data
mount -t proc -o ro proc proc
for device in null zero urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
ln -s /tools/bin/mksh bin/sh
for applet in cat chmod cp echo find grep head ls mkdir mv rm sleep test touch true; do ln -s /tools/bin/toybox system/bin/$applet; done

cp "$(dirname "$0")"/{commands,server}.py system/
provide() { printf '#!/bin/sh\n%s\n' "$2" > "system/bin/$1"; chmod +x "system/bin/$1"; }
for name in am cmd content date dumpsys input log logcat pm settings svc uiautomator; do
  provide $name "exec $python -IS /system/commands.py $name \"\$@\""
done
provide app_process "exec $python -IS /system/server.py \"\$@\""
provide sync true
provide restorecon true
provide whoami '[ -e /data/rooted ] && echo root || echo shell'
provide su 'export SU_USER=$1; shift; exec "$@"'
provide getprop '[ -e /data/booting ] || echo 1'
provide pidof 'cat /data/framework-pid 2>/dev/null || echo 500'
provide service 'echo "Service $2: found"'
provide wm 'echo "Physical size: 1080x2400"'
provide screencap 'echo "[\"screencap\"]" >> /data/commands; [ ! -e /data/secure ] || exit 1; exec /usr/bin/cat /system/frame'
"$python" -IS -c 'import struct, sys
sys.stdout.buffer.write(struct.pack("<4I", 1080, 2400, 1, 0) + bytes([10, 20, 30, 255]) * 1080 * 2400)' > system/frame
mkdir -p data/local/tmp
touch data/log data/commands

libraries=/tools/usr/lib/$(uname -m)-linux-gnu
exec chroot . /usr/bin/env -i PATH=/system/bin ADBD_PORT="$port" LD_PRELOAD=/tools/no_vsock.so \
  LD_LIBRARY_PATH="$libraries:$libraries/android" /tools/usr/lib/android-sdk/platform-tools/adbd
