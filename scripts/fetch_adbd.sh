#!/usr/bin/env bash
# Unpacks Debian's adbd and adb into .tools/adbd, for the Android tests and benchmark.
# They are not installed: adbd is a root shell with no authentication, and would become a service.
set -euo pipefail
target=$PWD/.tools/adbd
[ -e "$target/ready" ] && exit 0
if ! grep -qs 'VERSION_CODENAME=bookworm' /etc/os-release; then
  echo "Not Debian 12, so there is no adbd: the Android device tests will skip."
  exit 0
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial "$target"

# A private package list, from the mirror that this machine already uses.
mirror=$(apt-get update --print-uris | sed -n "s|^'\(.*\)/dists/bookworm/InRelease'.*|\1|p" | head -1)
key='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
for suite in bookworm bookworm-backports; do echo "deb $key $mirror $suite main"; done > sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download {adbd,adb,android-lib{base,boringssl,cutils,log,ziparchive}}/bookworm-backports \
  libprotobuf32 libbrotli1 libusb-1.0-0 toybox mksh
for package in ./*.deb; do dpkg -x "$package" "$target"; done

cc -shared -fPIC -o "$target/no_vsock.so" "$OLDPWD/tests/support/android/no_vsock.c"
touch "$target/ready"
