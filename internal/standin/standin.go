// Package standin builds, for tests, the small C programs and libraries that stand in for NVIDIA's.
// They read their state from files below $STANDIN_DIR, which standin.h describes.
package standin

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Part is one thing to build.
type Part struct {
	// Output is its path below the folder.
	Output, source string
	flags          []string
}

// The parts. Old is driver 535, which lacks the newer calls; Ancient is 470, which has no fabric call at all.
var (
	NVML          = Part{"lib/libnvidia-ml.so.1", "nvml.c", []string{"-shared", "-DDRIVER=580"}}
	OldNVML       = Part{"535/libnvidia-ml.so.1", "nvml.c", []string{"-shared", "-DDRIVER=535"}}
	NVML550       = Part{"550/libnvidia-ml.so.1", "nvml.c", []string{"-shared", "-DDRIVER=550"}}
	AncientNVML   = Part{"470/libnvidia-ml.so.1", "nvml.c", []string{"-shared", "-DDRIVER=470"}}
	CUDA          = Part{"cuda/libcuda.so.1", "cuda.c", []string{"-shared"}}
	SMI           = Part{"smi/nvidia-smi", "smi.c", []string{"-DDRIVER=580"}}
	OldSMI        = Part{"535/nvidia-smi", "smi.c", []string{"-DDRIVER=535"}}
	FabricManager = Part{"bin/nv-fabricmanager", "fabricmanager.c", nil}
)

// KernelDriver is the part that stands in for the kernel driver below NVIDIA's own library. Source is the unpacked
// source of the open kernel modules of that version.
func KernelDriver(source, version string) Part {
	flags := []string{"-shared", fmt.Sprintf("-DDRIVER_VERSION=%q", version)}
	for _, dir := range KernelHeaders {
		flags = append(flags, "-isystem", filepath.Join(source, dir))
	}
	return Part{"driver.so", "driver.c", flags}
}

// KernelHeaders are the folders of that source which KernelDriver needs.
var KernelHeaders = []string{
	"kernel-open/common/inc", "src/nvidia/arch/nvalloc/unix/include", "src/common/sdk/nvidia/inc",
}

// Exporting returns a library that exports only the symbols which a linker version script lists.
func (p Part) Exporting(script string) Part {
	p.flags = append(slices.Clone(p.flags), "-Wl,--version-script="+script)
	return p
}

// Main is the TestMain of a package whose code runs its own binary again as fabricwarden, which is then given
// to product. It builds the parts for the tests, and sets *dir to their folder.
func Main(m *testing.M, product func() int, dir *string, parts ...Part) {
	if os.Args[0] == "fabricwarden" {
		syscall.Exit(product()) // os.Exit would wait a second for the race detector
	}
	*dir, _ = os.MkdirTemp("", "standin")
	defer os.RemoveAll(*dir)
	if err := Build(*dir, parts...); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// Build compiles parts into dir, against NVIDIA's own nvml.h as go-nvml ships it.
func Build(dir string, parts ...Part) error {
	_, here, _, _ := runtime.Caller(0)
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}/pkg/nvml", "github.com/NVIDIA/go-nvml")
	list.Dir = filepath.Dir(here)
	headers, err := list.Output()
	if err != nil {
		return fmt.Errorf("cannot find go-nvml: %w", err)
	}
	for _, p := range parts {
		output := filepath.Join(dir, p.Output)
		if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
			return err
		}
		args := append([]string{
			"-O2", "-fPIC", "-Wall", "-Werror", "-Wno-unused-function", "-Wno-deprecated-declarations",
			"-I", strings.TrimSpace(string(headers)),
			"-o", output, filepath.Join(filepath.Dir(here), "testdata", p.source),
		}, p.flags...)
		if said, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build %s: %w\n%s", p.Output, err, said)
		}
	}
	return nil
}
