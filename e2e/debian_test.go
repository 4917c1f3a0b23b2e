//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/standin"
)

// series is a series of NVIDIA's driver, as Debian ships it. Its files are downloaded once into the user's cache
// folder. Nothing is installed, and the machine's own package lists are left alone.
type series struct {
	name, suite, libraryPackage string
	// standIn is our own imitation of its library.
	standIn standin.Part
}

var (
	driver470 = series{
		name: "470", suite: "bookworm", libraryPackage: "libnvidia-tesla-470-ml1", standIn: standin.AncientNVML,
	}
	driver535 = series{name: "535", suite: "bookworm", libraryPackage: "libnvidia-ml1", standIn: standin.OldNVML}
	driver550 = series{name: "550", suite: "trixie", libraryPackage: "libnvidia-ml1", standIn: standin.NVML550}
)

func (s series) library(t *testing.T) string {
	t.Helper()
	return only(t, s.unpacked(t, s.libraryPackage)+"/usr/lib/*/nvidia/*/libnvidia-ml.so.1")
}

func (s series) smi(t *testing.T) string {
	t.Helper()
	return only(t, s.unpacked(t, "nvidia-smi")+"/usr/lib/nvidia/*/nvidia-smi")
}

func (s series) unpacked(t *testing.T, name string) string {
	t.Helper()
	return s.cached(t, name, func(dir string) {
		must(t, exec.Command("dpkg-deb", "-x", s.download(t, "*.deb", "download", name), dir))
	})
}

// source returns the headers of the open kernel modules, and their tables of controls. The binary packages lack both.
func (s series) source(t *testing.T) string {
	t.Helper()
	const name = "nvidia-open-gpu-kernel-modules"
	return s.cached(t, name, func(dir string) {
		archive := s.download(t, "*.orig.tar.*", "source", "--download-only", "--tar-only", name)
		args := []string{"-xf", archive, "-C", dir, "--strip-components=1", "--wildcards"}
		for _, wanted := range append(slices.Clone(standin.KernelHeaders), "src/nvidia/generated") {
			args = append(args, "*/"+wanted)
		}
		must(t, exec.Command("tar", args...))
	})
}

func (s series) cached(t *testing.T, name string, fill func(dir string)) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(cache, "fabricwarden", fmt.Sprintf("%s-%s-%s", name, s.suite, runtime.GOARCH))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	if err := os.MkdirAll(dir+".tmp", 0o755); err != nil {
		t.Fatal(err)
	}
	fill(dir + ".tmp")
	if err := os.Rename(dir+".tmp", dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

// download runs apt-get in a folder of its own, and returns the one file there that matches the pattern.
func (s series) download(t *testing.T, pattern string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	const archive = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"
	sources := fmt.Sprintf("deb %s %s non-free\ndeb-src %[1]s %[2]s contrib\n", archive, s.suite)
	mustWrite(t, dir+"/sources.list", sources)
	private := []string{
		"-oDir::Etc::SourceList=" + dir + "/sources.list", "-oDir::Etc::SourceParts=-",
		"-oDir::State::Status=/dev/null",
		"-oDir::State::Lists=" + t.TempDir(), "-oDir::Cache=" + t.TempDir(), "-oAcquire::Retries=3",
	}
	for _, args := range [][]string{{"update", "--error-on=any"}, args} {
		apt := exec.Command("apt-get", slices.Concat(private, args)...)
		apt.Dir = dir
		must(t, apt)
	}
	return only(t, filepath.Join(dir, pattern))
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(pattern)
	if len(found) != 1 {
		t.Fatalf("%s should match one file, and matches %v", pattern, found)
	}
	return found[0]
}

// unpack returns the binary in one of our own packages.
func unpack(t *testing.T, deb string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, exec.Command("dpkg-deb", "-x", deb, dir))
	return filepath.Join(dir, "usr/bin/fabricwarden")
}
