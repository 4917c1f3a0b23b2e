package pcie

import (
	"io/fs"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// device is a GPU or an adapter.
type device struct {
	name check.Entity
	kind check.EntityKind
	// dir is its folder in sysfs. Address may be empty for an adapter.
	address, dir string
}

// link is one PCIe link, however many devices lie behind it.
type link struct {
	pci.Link
	// behind are the devices whose traffic crosses it. Its findings are on the first.
	behind []device
	// own says that it ends at the first of them, and not at a switch.
	own bool
	// current and capable are zero where they cannot be seen. Of a GPU's own link sysfs gives only what the port is
	// capable of, since NVML reads the rest along with the load.
	current, capable pci.Mode
	// expected is how the link should run under load. That is capable, except in a guest; see bestModes.
	expected pci.Mode
	// errors are the AER counts at each end that has them, by its address.
	errors map[string]pci.AER
	// replays is set for a GPU's own link, and busy for one that has reason to run at full speed.
	replays *uint64
	busy    bool
}

func (l link) first() device { return l.behind[0] }

func (l link) endsAtGPU() bool { return l.own && l.first().kind == check.EntityGPU }

// id stays the same from poll to poll.
func (l link) id() string {
	if l.Below == "" {
		return string(l.first().name)
	}
	return l.Below
}

// findLinks lists each link once. A guest's ports and bridges are made up by the hypervisor.
func findLinks(files fs.FS, devices []device, guest bool) []link {
	var links []link
	for _, d := range devices {
		path := []pci.Link{{Below: d.address}}
		if !guest && d.address != "" {
			path = pci.Path(files, d.address)
		}
		for i, step := range path {
			known := slices.IndexFunc(links, func(l link) bool { return step.Port != "" && l.Port == step.Port })
			if known >= 0 {
				links[known].behind = append(links[known].behind, d)
			} else {
				links = append(links, link{Link: step, behind: []device{d}, own: i == 0})
			}
		}
	}
	return links
}

// capabilities holds what the device in each folder can do, which changes only when the devices do.
type capabilities map[string]pci.Mode

func (c capabilities) of(files fs.FS, dir string) pci.Mode {
	if !c[dir].Known() {
		c[dir] = pci.Capable(files, dir)
	}
	return c[dir]
}

// read fills in what sysfs knows.
func (l *link) read(files fs.FS, known capabilities) {
	below := platform.DeviceDir(l.Below)
	if l.own {
		below = l.first().dir
	}
	ends := map[string]string{l.id(): below}
	var port pci.Mode
	if l.Port != "" {
		ends[l.Port], port = platform.DeviceDir(l.Port), known.of(files, platform.DeviceDir(l.Port))
	}
	if l.endsAtGPU() {
		l.capable = port
	} else {
		l.current, l.capable = pci.Current(files, below), known.of(files, below).Within(port)
	}
	l.errors = map[string]pci.AER{}
	for address, dir := range ends {
		if counts, counted := pci.ReadAER(files, dir); counted {
			l.errors[address] = counts
		}
	}
}

func (l link) visible() bool { return l.current.Known() && l.capable.Known() }

func (l link) saysAnything() bool { return l.visible() || len(l.errors) > 0 || l.replays != nil }
