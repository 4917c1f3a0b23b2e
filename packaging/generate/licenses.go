package main

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var licenseFile = regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice|patents)`)

// licenses joins the licence texts of the modules that are linked into a binary.
func licenses(binary string) ([]byte, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	list := []string{"list", "-m", "-f", "{{.Path}} {{.Version}}\t{{.Dir}}"}
	for _, module := range info.Deps {
		list = append(list, module.Path)
	}
	modules, err := exec.Command("go", list...).Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	all := bytes.NewBufferString("fabricwarden is linked with these modules, and with Go's standard library,\n" +
		"which has the licence of golang.org/x/sys.\n")
	for line := range strings.Lines(string(modules)) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if err := appendLicenses(all, module, dir); err != nil {
			return nil, err
		}
	}
	return all.Bytes(), nil
}

func appendLicenses(all *bytes.Buffer, module, dir string) error {
	entries, err := os.ReadDir(dir)
	before := all.Len()
	for _, entry := range entries {
		if entry.IsDir() || !licenseFile.MatchString(entry.Name()) {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(all, "\n======== %s: %s\n\n%s", module, entry.Name(), content)
	}
	if err == nil && all.Len() == before {
		return fmt.Errorf("%s has no licence file", module)
	}
	return err
}
