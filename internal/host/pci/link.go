// Package pci reads the state of PCIe links, and the errors that the kernel has counted on them.
package pci

import (
	"fmt"
	"io/fs"
	"math"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/sysfs"
)

// Mode is the speed and width of a link.
type Mode struct {
	// Speed is in GT/s.
	Speed float64
	Width int
}

// speeds are those of the generations, from 1.
var speeds = []float64{2.5, 5, 8, 16, 32, 64, 128}

// ModeOf takes a generation instead of a speed.
func ModeOf(generation, width int) Mode {
	if generation < 1 || generation > len(speeds) {
		return Mode{}
	}
	return Mode{speeds[generation-1], width}
}

// Known is false for a link that is down or hidden, and for a device that answers every read with all ones.
func (m Mode) Known() bool {
	const widest = 32
	return m.Speed > 0 && m.Width > 0 && m.Width <= widest
}

// Below reports whether m is slower or narrower than other.
func (m Mode) Below(other Mode) bool { return m.Speed < other.Speed || m.Width < other.Width }

// Within is the most of m that the other end of the link allows, if that is known.
func (m Mode) Within(other Mode) Mode {
	if !other.Known() {
		return m
	}
	return Mode{min(m.Speed, other.Speed), min(m.Width, other.Width)}
}

// OrBetter is the higher speed and the greater width of two modes.
func (m Mode) OrBetter(other Mode) Mode {
	return Mode{max(m.Speed, other.Speed), max(m.Width, other.Width)}
}

// ErrorsPerMinute is how many corrected errors such a link may have, by DCGM's rule for replays. It allows one bit
// in 10^12 to be wrong.
func (m Mode) ErrorsPerMinute() uint64 { return uint64(math.Ceil(float64(m.Width) * 0.06 * m.Speed)) }

func (m Mode) String() string { return fmt.Sprintf("%g GT/s x%d", m.Speed, m.Width) }

// Current is how the link of the device in a folder runs now.
func Current(files fs.FS, dir string) Mode { return readMode(files, dir+"/current_link_") }

// Capable is the most that the device in a folder can do.
func Capable(files fs.FS, dir string) Mode { return readMode(files, dir+"/max_link_") }

func readMode(files fs.FS, prefix string) Mode {
	width, ok := sysfs.Count(files, prefix+"width")
	if !ok {
		return Mode{}
	}
	return Mode{sysfs.Quantity(sysfs.Text(files, prefix+"speed")), int(width)}
}

// Link joins a port to the device or switch below it. Port is empty if it cannot be seen.
type Link struct{ Port, Below string }

// Path lists the links from a device up to its root port, the device's own first.
func Path(files fs.FS, address string) []Link {
	target, _ := fs.ReadLink(files, platform.DeviceDir(address))
	var above []string
	for part := range strings.SplitSeq(target, "/") {
		if strings.HasPrefix(part, "pci") {
			above = nil // a host bridge, which may itself be a PCI device, as with Intel's VMD
		} else if _, isAddress := platform.Address(part); isAddress && part != address {
			above = append(above, part)
		}
	}
	if len(above) == 0 {
		return []Link{{Below: address}}
	}
	// Within a switch there is no link, so only every other step is one.
	links := []Link{{above[len(above)-1], address}}
	for i := len(above) - 2; i >= 1; i -= 2 {
		links = append(links, Link{above[i-1], above[i]})
	}
	return links
}
