# Paths are relative to the staging folder that `make deb` fills.
name: fabricwarden
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: fabricwarden maintainers <maintainers@fabricwarden.example>
homepage: https://github.com/fabricwarden/fabricwarden
description: |-
  health agent for the NVLink fabric of NVIDIA GPU nodes
  It sees at once when Fabric Manager, an NVLink or the driver fails, and names
  the cause in systemctl status, the journal and node_exporter. Where the
  operator allows, it repairs the node and proves the repair.
depends: ["libc6 (>= 2.34)"]
suggests: [prometheus-node-exporter, jq]
umask: 0o022
scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
contents:
  - {src: fabricwarden, dst: /usr/bin/fabricwarden}
  - {src: deb/*.service, dst: /lib/systemd/system/}
  - {src: deb/*.target, dst: /lib/systemd/system/}
  - {src: deb/config.toml, dst: /etc/fabricwarden/config.toml, type: config|noreplace}
  - {dst: /etc/fabricwarden/conf.d, type: dir}
  - {src: deb/copyright, dst: /usr/share/doc/fabricwarden/copyright}
  - {src: changelog.gz, dst: /usr/share/doc/fabricwarden/changelog.gz}
  - {src: fabricwarden.1.gz, dst: /usr/share/man/man1/fabricwarden.1.gz}
  - {src: fabricwarden.catalog, dst: /usr/lib/systemd/catalog/fabricwarden.catalog}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/fabricwarden}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_fabricwarden}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/fabricwarden.fish}
  - {src: integrations, dst: /usr/share/fabricwarden, type: tree}
