package sim

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

const (
	pciDevices = "sys/bus/pci/devices/"
	// The links of a new node are all Gen5 x16.
	generation, width = 5, 16
)

// slot is what a GPU's link has trained to, and how hard the GPU works.
type slot struct {
	generation, width, load int
	replays                 uint64
	// returns is the result of NVML's calls for the link.
	returns gpu.Return
}

// pcie lowers the link of an idle GPU, as the real thing may.
func (c *card) pcie() gpu.PCIeLink {
	s := c.slot
	supported, err := resultOf(s.returns)
	p := gpu.PCIeLink{Err: err}
	if !c.MIG {
		p.Utilization = &s.load
	}
	if supported {
		p.Generation = s.generation
		p.Width = s.width
		p.Replays = &s.replays
		p.MaxGeneration = generation
		p.MaxWidth = width
		if s.load == 0 {
			p.Generation = 1
			p.Width = min(s.width, width/2)
		}
	}
	return p
}

func (c *card) setLoad(percent int) {
	c.slot.load = percent
	c.Thermal.Reasons &^= gpu.Idle
	if percent == 0 {
		c.Thermal.Reasons |= gpu.Idle
	}
}

func (c *card) doPCIe(w *words) {
	w.choose(map[string]func(){
		"generation": func() { c.slot.generation = w.number() },
		"width":      func() { c.slot.width = w.number() },
		"replays":    func() { c.slot.replays = uint64(int(c.slot.replays) + w.number()) },
		"returns":    func() { c.slot.returns = gpu.Return(w.number()) },
	})
}

// doPCI changes what sysfs says of any device.
func (n *Node) doPCI(w *words) {
	address := w.word()
	setMode := func(prefix string) {
		n.write(pciDevices+address+"/"+prefix+"speed", w.word()+" GT/s PCIe\n")
		n.write(pciDevices+address+"/"+prefix+"width", strings.TrimPrefix(w.word(), "x")+"\n")
	}
	w.choose(map[string]func(){
		"runs":    func() { setMode("current_link_") },
		"can":     func() { setMode("max_link_") },
		"behind":  func() { n.placeBehind(address, strings.Fields(w.text())) },
		"aer":     func() { n.countAER(address, w.oneOf("correctable", "nonfatal", "fatal"), w.word(), w.number()) },
		"driver":  func() { n.bind(address, w.word()) },
		"unbound": func() { n.remove(pciDevices + address + "/driver") },
	})
}

// placeBehind takes the bridges from the root port down.
func (n *Node) placeBehind(address string, bridges []string) {
	n.above[address] = bridges
	for _, bridge := range bridges {
		if n.content(pciDevices+bridge+"/vendor") == "" {
			n.plug(bridge, "0x1000", "0x060400")
			n.trainLink(bridge)
		}
	}
}

func (n *Node) trainLink(address string) {
	for _, prefix := range []string{"/current_link_", "/max_link_"} {
		n.write(pciDevices+address+prefix+"speed", "32.0 GT/s PCIe\n")
		n.write(pciDevices+address+prefix+"width", "16\n")
	}
}

// devicePath is where the link to a device leads, if it lies behind a bridge.
func (n *Node) devicePath(name string) (string, bool) {
	address := strings.TrimPrefix(name, pciDevices)
	bridges, known := n.above[address]
	return path.Join(slices.Concat([]string{"../../../devices/pci0000:00"}, bridges, []string{address})...), known
}

// countAER adds errors of one kind, and to their total.
func (n *Node) countAER(address, severity, kind string, more int) {
	totals := map[string]string{
		"correctable": "TOTAL_ERR_COR", "nonfatal": "TOTAL_ERR_NONFATAL", "fatal": "TOTAL_ERR_FATAL",
	}
	for name, total := range totals {
		file := pciDevices + address + "/aer_dev_" + name
		counts := map[string]int{total: 0}
		for line := range strings.Lines(n.content(file)) {
			key, count, _ := strings.Cut(strings.TrimSpace(line), " ")
			counts[key], _ = strconv.Atoi(count)
		}
		if name == severity {
			counts[kind], counts[total] = counts[kind]+more, counts[total]+more
		}
		var content strings.Builder
		for key, count := range counts {
			fmt.Fprintln(&content, key, count)
		}
		n.write(file, content.String())
	}
}

func (n *Node) bind(address, driver string) {
	n.link(pciDevices+address+"/driver", "../../drivers/"+driver)
}
