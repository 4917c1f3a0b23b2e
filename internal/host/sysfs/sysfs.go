// Package sysfs reads the kernel's attribute files. Any of them may be missing, and some are slow, so its users ask
// for one at a time. The sysfs package of prometheus/procfs reads all of a device's at once, and fails without one.
package sysfs

import (
	"io/fs"
	"strconv"
	"strings"
)

// Text returns the content of a file without the space around it, or "" if it cannot be read.
func Text(files fs.FS, name string) string {
	content, _ := fs.ReadFile(files, name)
	return strings.TrimSpace(string(content))
}

// Count reads a file that holds one whole number.
func Count(files fs.FS, name string) (uint64, bool) {
	n, err := strconv.ParseUint(Text(files, name), 10, 64)
	return n, err == nil
}

// Quantity reads the number at the start of a text such as "2.5 GT/s PCIe". It is zero for any other text.
func Quantity(text string) float64 {
	number, _, _ := strings.Cut(text, " ")
	if strings.Trim(number, "0123456789.") != "" {
		return 0
	}
	quantity, _ := strconv.ParseFloat(number, 64)
	return quantity
}

// Exists reports whether there is such a file or folder.
func Exists(files fs.FS, name string) bool {
	_, err := fs.Stat(files, name)
	return err == nil
}
