#!/usr/bin/env bash
# Builds one archive per target, and their checksums. "make dist" sets the variables and runs it.
set -euo pipefail
: "${VERSION:?}" "${DIST:?}" "${TARGETS:?}"
read -ra flags <<<"${DIST_FLAGS:-}"

mkdir -p "$DIST"
dist=$(cd "$DIST" && pwd)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

archives=()
for target in $TARGETS; do
	os=${target%/*} arch=${target#*/}
	name=streamctl_${VERSION}_${os}_${arch}
	echo "building $name" >&2
	mkdir "$staging/$name"
	GOOS=$os GOARCH=$arch go build ${flags[@]+"${flags[@]}"} -ldflags "-s -w -X streamctl/cmd/commands.version=$VERSION" -o "$staging/$name/" ./cmd/streamctl
	cp -R README.md docs "$staging/$name/"
	if [ "$os" = linux ]; then
		cp deploy/streamctl@.service "$staging/$name/"
	fi
	if [ "$os" = windows ]; then
		archives+=("$name.zip")
		rm -f "$dist/$name.zip"
		(cd "$staging" && zip -qr "$dist/$name.zip" "$name")
	else
		archives+=("$name.tar.gz")
		tar -C "$staging" -czf "$dist/$name.tar.gz" "$name"
	fi
	rm -r "${staging:?}/$name"
done

cd "$dist"
if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi >"streamctl_${VERSION}_checksums.txt"
