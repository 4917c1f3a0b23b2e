#!/bin/bash
# One check of the package: package.sh NAME SCRATCH_FOLDER DEB
set -euo pipefail
name=$1 scratch=$2 deb=$3
unset MAKEFLAGS SOURCE_DATE_EPOCH
clone() { git clone -q "file://$(git rev-parse --show-toplevel)" "$scratch/$1"; }
needs() { command -v "$1" >/dev/null || { echo "$1 is missing: apt-get install $2"; exit 1; }; }
plays() { "$@" demo >"$scratch/demo" && grep 'verified by a fresh poll' "$scratch/demo"; }

case $name in
clone-and-install)
	clone source
	make -sC "$scratch/source" install PREFIX="$scratch/prefix"
	dpkg -x "$deb" "$scratch/unpacked"
	rm -rf "$scratch/source"
	cd /
	plays "$scratch/prefix/bin/fabricwarden"
	plays "$scratch/unpacked/usr/bin/fabricwarden"
	;;
same-bytes)
	clone one
	make -sC "$scratch/one" deb rpm
	(umask 077 && clone another && TZ=Asia/Tokyo make -sC "$scratch/another" deb rpm)
	cmp "$scratch"/one/dist/*.deb "$scratch"/another/dist/*.deb
	cmp "$scratch"/one/dist/*.rpm "$scratch"/another/dist/*.rpm
	;;
licenses)
	dpkg -x "$deb" "$scratch"
	go version -m "$scratch/usr/bin/fabricwarden" | awk '$1 == "dep" {print "======== " $2 " " $3}' | sort >"$scratch/linked"
	[ -s "$scratch/linked" ]
	grep '^======== ' "$scratch/usr/share/doc/fabricwarden/third-party-licenses.txt" | cut -d: -f1 | sort -u | diff "$scratch/linked" -
	;;
lintian)
	needs lintian lintian
	lintian --allow-root --fail-on error "$deb"
	;;
arm64)
	needs aarch64-linux-gnu-gcc 'gcc-aarch64-linux-gnu libc6-dev-arm64-cross'
	needs qemu-aarch64 qemu-user
	clone source
	make -sC "$scratch/source" deb ARCH=arm64
	dpkg -x "$scratch"/source/dist/*_arm64.deb "$scratch/unpacked"
	plays qemu-aarch64 -L /usr/aarch64-linux-gnu "$scratch/unpacked/usr/bin/fabricwarden"
	;;
esac
