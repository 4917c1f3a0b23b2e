package diagnose_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/app/internal/diagnose"
)

// BenchmarkAgainstGrep reads 300 MB, in turn with grep. Grep writes to a pipe, since it stops early for /dev/null.
func BenchmarkAgainstGrep(b *testing.B) {
	const syslog = "Feb 23 16:24:18 node1 "
	ordinary := func(i int) string {
		return fmt.Sprintf("%ssystemd[1]: Started session-%d.scope - Session %[2]d of User alice.", syslog, i)
	}
	for name, line := range map[string]func(i int) string{
		"syslog": func(i int) string {
			if i%1000 == 0 {
				return syslog + "kernel: " + xid119
			}
			return ordinary(i)
		},
		"fabricmanager": func(i int) string {
			return fmt.Sprintf("%ssuccessfully setup multicast team for request id %d.", fmInfo, i)
		},
		"storm": func(i int) string {
			return fmt.Sprintf("[%d.%06d] %s: ESR %#x=0x11f000e 0x546fb4=0x24 0x546fa8=0xf8", i/1e6, i%1e6, xid13, i)
		},
	} {
		b.Run(name, func(b *testing.B) { againstGrep(b, writeLog(b, line)) })
	}
}

func writeLog(b *testing.B, line func(int) string) string {
	name := filepath.Join(b.TempDir(), "log")
	file, err := os.Create(name)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	for i, size := 0, 0; size < 300e6; i++ {
		n, _ := fmt.Fprintln(out, line(i))
		size += max(n, 1)
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	return name
}

func againstGrep(b *testing.B, name string) {
	var ours, greps time.Duration
	var heap runtime.MemStats
	for b.Loop() {
		began := time.Now()
		logs := diagnose.New(nil)
		logs.Read(name, func() (io.ReadCloser, error) { return os.Open(name) })
		ours += time.Since(began)
		runtime.GC()
		runtime.ReadMemStats(&heap)
		if file := logs.Result().Files[0]; file.Known == 0 || file.Error != "" {
			b.Fatalf("%+v", file)
		}
		grep := exec.Command("grep", "-E", "NVRM|SXid", name)
		grep.Stdout, began = io.Discard, time.Now()
		if err := grep.Run(); err != nil && grep.ProcessState.ExitCode() != 1 {
			b.Fatal(err)
		}
		greps += time.Since(began)
	}
	b.ReportMetric(float64(ours)/float64(greps), "x-grep")
	b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "MiB-kept")
}
