package assemble_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/probe"
	"github.com/fabricwarden/fabricwarden/internal/standin"
)

// unreadableInit is a process table in which the open files of pid 1 may not be read.
type unreadableInit struct{ proc.Table }

func (u unreadableInit) Holders() ([]proc.Holder, error) {
	holders, _ := u.Table.Holders()
	return holders, fmt.Errorf("cannot list the open files of pid 1: %w", fs.ErrPermission)
}

// newContainerRig probes gpu0 and gpu1. The settings, given as name=value, apply once the GPUs have been read.
func newContainerRig(t *testing.T, settings string) *rig {
	t.Helper()
	r := newRig(t, "")
	r.Node.Procs = unreadableInit{r.Node.Procs}
	r.GPUs = []string{"0", "1"}
	read := r.Read
	r.Read = func(ctx context.Context) (probe.Board, error) {
		board, err := read(ctx)
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			r.set(name, value)
		}
		return board, err
	}
	return r
}

func TestWhereOpenFilesAreUnreadableNVMLSaysWhetherAGPUIsInUse(t *testing.T) {
	const cannotTell = "cannot tell whether the GPUs are in use: " +
		"cannot list the open files of pid 1: permission denied; "
	for name, c := range map[string]struct{ settings, want string }{
		"idle":             {"", "map[p2p:2] <nil>"},
		"another GPU busy": {"gpu2.compute=1 gpu3.compute-error=3", "map[p2p:2] <nil>"},
		"a compute job":    {"gpu1.compute=5", "map[] gpu1 is in use by pid 5000000, according to NVML"},
		"a graphics job":   {"gpu0.graphics=1", "map[] gpu0 is in use by pid 6000000, according to NVML"},
		"no compute list":  {"gpu1.compute-error=4", cannotTell + "NVML cannot list the processes of gpu1: Insuff"},
		"no graphics list": {"graphics-error=3", cannotTell + "NVML cannot list the processes of gpu0: Not Supported"},
		"a GPU is lost":    {"gpu1.error=15", cannotTell + "NVML no longer lists gpu1"},
		"NVML is broken":   {"init=18", cannotTell + "NVML did not start"},
		"the reader dies":  {"crash=1", cannotTell + "the NVML reader failed: signal: killed"},
	} {
		t.Run(name, func(t *testing.T) { newContainerRig(t, c.settings).expect(c.want, "") })
	}
}

func TestTheOldestDriverListsProcessesToo(t *testing.T) {
	r := newContainerRig(t, "gpu1.compute=3")
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(filepath.Join(libraries, standin.AncientNVML.Output)))
	r.expect("map[] gpu1 is in use by pid 5000000", "")
}

func TestAnOpenDeviceFileCountsEvenIfNVMLListsNoProcess(t *testing.T) {
	r := newContainerRig(t, "")
	_ = r.node.Do("start-process python job.scope /dev/nvidia1")
	r.expect("map[] gpu1 is in use by pid", "")
}

func TestNVMLIsNotAskedWhereOpenFilesAreReadable(t *testing.T) {
	r := newRig(t, "")
	r.GPUs = []string{"0", "1"}
	r.set("compute-error", "3")
	r.expect("map[p2p:2] <nil>", "")
}

func TestTheProbeRefusesInTimeIfTheProcessListHangs(t *testing.T) {
	r := newContainerRig(t, "processes-hang=1")
	r.NVMLTimeout = time.Second
	result, err := r.Probe.Run(t.Context())
	if len(result.Copies) > 0 || !strings.Contains(fmt.Sprint(err), "NVML did not answer within 1s") {
		t.Errorf("got %v, %v", result, err)
	}
	r.set("processes-hang", "0")
	r.Node.GPUs.AwaitFree(t.Context())
	if user, busy := shared.Dir(r.dir).User(); busy {
		t.Errorf("%s is left over", user)
	}
}
