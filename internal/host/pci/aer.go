package pci

import (
	"io/fs"
	"strconv"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/sysfs"
)

// AER holds the totals of Advanced Error Reporting for one device.
type AER struct{ Corrected, Uncorrected uint64 }

// ReadAER returns false where the firmware keeps the errors to itself, or a guest is not told of them.
func ReadAER(files fs.FS, dir string) (AER, bool) {
	// Software that probes a device causes unsupported requests, and the advisory errors that go with them.
	corrected, counted := readTotal(files, dir+"/aer_dev_correctable", "NonFatalErr")
	if !counted {
		return AER{}, false
	}
	nonFatal, _ := readTotal(files, dir+"/aer_dev_nonfatal", "UnsupReq")
	fatal, _ := readTotal(files, dir+"/aer_dev_fatal", "")
	return AER{corrected, nonFatal + fatal}, true
}

// readTotal reads a list of names and counts that ends in their total, and leaves one of them out.
func readTotal(files fs.FS, name, harmless string) (total uint64, found bool) {
	var except uint64
	for line := range strings.Lines(sysfs.Text(files, name)) {
		kind, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		count, err := strconv.ParseUint(number, 10, 64)
		switch {
		case err != nil:
		case strings.HasPrefix(kind, "TOTAL_ERR_"):
			total = count
			found = true
		case kind == harmless:
			except = count
		}
	}
	return total - min(except, total), found
}
